//! References to variables: `${VAR}`, the shell's forms with a second value, and `$VAR`.
//! Every other use of `$` is plain text.

use std::ffi::{OsStr, OsString};

use crate::task::EnvValue;

/// A template for a literal `$`. It is the default of the nameless variable, which is never set.
pub const PLAIN_DOLLAR: &str = "${:-$}";
/// Expands to nothing, and keeps the text on its two sides from reading as one reference.
const SEPARATOR: &str = "${:-}";
/// Names that always expand to one brace, for text that must not open or close a reference.
const BRACES: [(&str, &str); 2] = [("_left_brace_", "{"), ("_right_brace_", "}")];

/// Expansion stops past this length. No system starts a program with so long a variable, so a cut
/// value makes the start fail and is never used.
const MAX_BYTES: usize = 1024 * 1024;
/// Braces nested deeper than this are plain text.
const MAX_DEPTH: usize = 16;

/// Expands `template` as a shell would, except that `$VAR` stays as written while it is unset.
pub fn expand(template: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    expand_os(template, &|name| lookup(name).map(OsString::from)).to_string_lossy().into_owned()
}

/// [`expand`] for variables that need not be UTF-8.
pub fn expand_os(template: &str, lookup: &impl Fn(&str) -> Option<OsString>) -> OsString {
    let mut expanded = OsString::new();
    for piece in pieces(template) {
        match piece {
            _ if expanded.len() > MAX_BYTES => break,
            Piece::Text(text) => expanded.push(text),
            Piece::Reference { name, form } => {
                let value = match BRACES.iter().find(|(reserved, _)| *reserved == name) {
                    Some((_, brace)) => Some(brace.into()),
                    None => (!name.is_empty()).then(|| lookup(name)).flatten(),
                };
                expanded.push(match (form, value) {
                    (Form::IfSet { written, .. }, None) => written.into(),
                    (Form::IfSet { .. } | Form::Braced, value) => value.unwrap_or_default(),
                    (Form::Choice(choice), value) => match choice.text_for(value.as_deref()) {
                        Some(text) => expand_os(text, lookup),
                        None => value.unwrap_or_default(),
                    },
                });
            }
        }
    }
    expanded
}

/// A template if `text` may hold a reference, else a literal.
pub fn classify(text: String) -> EnvValue {
    if text.contains("${") || pieces(&text).any(|it| matches!(it, Piece::Reference { .. })) {
        EnvValue::Template { template: text }
    } else {
        EnvValue::Literal(text)
    }
}

/// The text of `value`, unexpanded.
pub fn source(value: &EnvValue) -> &str {
    let (EnvValue::Literal(text) | EnvValue::Template { template: text }) = value;
    text
}

/// The variables that `template` refers to, in its defaults too.
pub fn references(template: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for piece in pieces(template) {
        if let Piece::Reference { name, form } = piece {
            names.push(name);
            if let Form::Choice(choice) = form {
                names.extend(references(choice.text));
            }
        }
    }
    names
}

/// The variables that `template` refers to without saying what to do if they are unset.
pub fn required_references(template: &str) -> impl Iterator<Item = &str> {
    pieces(template).filter_map(|piece| match piece {
        Piece::Reference { name, form: Form::IfSet { .. } | Form::Braced } => Some(name),
        _ => None,
    })
}

/// The variables without which `template` must not be used.
pub fn demands(template: &str) -> impl Iterator<Item = (&str, Demand<'_>)> {
    pieces(template).filter_map(|piece| match piece {
        Piece::Reference { name, form: Form::IfSet { demand, .. } } => Some((name, demand?)),
        _ => None,
    })
}

/// `value`, with its references to `name` replaced by `earlier`, the definition that it overrides.
pub fn splice(value: EnvValue, name: &str, earlier: &EnvValue) -> EnvValue {
    let EnvValue::Template { template } = &value else { return value };
    classify(match earlier {
        EnvValue::Literal(text) => replace(template, name, &escape(text)),
        EnvValue::Template { template: text } => replace(template, name, text),
    })
}

/// A template that expands to `text`, wherever in another template it is put.
fn escape(text: &str) -> String {
    let escaped = |c: char| match BRACES.iter().find(|(_, brace)| brace.starts_with(c)) {
        Some((name, _)) => format!("${{{name}}}"),
        None if c == '$' => PLAIN_DOLLAR.to_owned(),
        None => c.to_string(),
    };
    text.chars().map(escaped).collect()
}

fn replace(template: &str, target: &str, replacement: &str) -> String {
    let mut replaced = String::new();
    for piece in pieces(template) {
        match piece {
            _ if replaced.len() > MAX_BYTES => break,
            Piece::Text(text) => replaced.push_str(text),
            Piece::Reference { name, form } => {
                let inner = |text| replace(text, target, replacement);
                replaced.push_str(&match form {
                    _ if name == target => {
                        let chosen = match form {
                            Form::Choice(choice) => choice
                                .text_for(Some(replacement.trim_start_matches(SEPARATOR).as_ref())),
                            Form::IfSet { .. } | Form::Braced => None,
                        };
                        let text = chosen.map_or_else(|| replacement.to_owned(), inner);
                        format!("{SEPARATOR}{text}{SEPARATOR}")
                    }
                    Form::IfSet { written, .. } => written.to_owned(),
                    Form::Braced => format!("${{{name}}}"),
                    Form::Choice(Choice { operator, text }) => {
                        format!("${{{name}{operator}{}}}", inner(text))
                    }
                });
            }
        }
    }
    replaced
}

enum Piece<'a> {
    Text(&'a str),
    Reference { name: &'a str, form: Form<'a> },
}

#[derive(Clone, Copy)]
enum Form<'a> {
    /// `$VAR` or `${VAR:?message}`, which stay as they are written while the variable is unset.
    IfSet {
        written: &'a str,
        demand: Option<Demand<'a>>,
    },
    Braced,
    Choice(Choice<'a>),
}

/// What follows the name in `${VAR:?message}` or `${VAR?message}`.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub message: &'a str,
    pub allows_empty: bool,
}

/// What follows the name in `${VAR:-text}`, `${VAR-text}`, `${VAR:+text}` or `${VAR+text}`.
#[derive(Clone, Copy)]
struct Choice<'a> {
    operator: &'static str,
    text: &'a str,
}

impl<'a> Choice<'a> {
    const OPERATORS: [&'static str; 4] = [":-", "-", ":+", "+"];

    /// The template that takes the place of a variable with `value`, unless the value stands.
    fn text_for(self, value: Option<&OsStr>) -> Option<&'a str> {
        let is_set = value.is_some_and(|it| !(it.is_empty() && self.operator.starts_with(':')));
        match (self.operator.ends_with('+'), is_set) {
            (false, true) => None,
            (true, false) => Some(""),
            _ => Some(self.text),
        }
    }
}

fn pieces(mut rest: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let first = rest.chars().next()?.len_utf8();
        let (piece, after) = reference(rest).unwrap_or_else(|| {
            let end = rest[first..].find('$').map_or(rest.len(), |dollar| first + dollar);
            (Piece::Text(&rest[..end]), &rest[end..])
        });
        rest = after;
        Some(piece)
    })
}

/// The reference that `text` starts with, and what follows it.
fn reference(text: &str) -> Option<(Piece<'_>, &str)> {
    let whole = text;
    let if_set =
        |after: &str, demand| Form::IfSet { written: &whole[..whole.len() - after.len()], demand };
    let text = text.strip_prefix('$')?;
    let Some(body) = text.strip_prefix('{') else {
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, after) = text.split_at(end.unwrap_or(text.len()));
        // Shells set `_` for every program, and nobody means that one.
        let is_name = name != "_" && name.starts_with(|c: char| !c.is_ascii_digit());
        return is_name.then_some((Piece::Reference { name, form: if_set(after, None) }, after));
    };
    let (name, rest) = body.split_at(body.find(|c: char| !c.is_alphanumeric() && c != '_')?);
    if name.starts_with(|c: char| c.is_ascii_digit())
        || (name.is_empty() && !rest.starts_with(":-"))
    {
        return None;
    }
    if let Some(after) = rest.strip_prefix('}') {
        return Some((Piece::Reference { name, form: Form::Braced }, after));
    }
    if let Some(text) = rest.strip_prefix(":?").or(rest.strip_prefix('?')) {
        let end = closing_brace(text)?;
        let demand = Demand { message: &text[..end], allows_empty: rest.starts_with('?') };
        let after = &text[end + 1..];
        return Some((Piece::Reference { name, form: if_set(after, Some(demand)) }, after));
    }
    let operator = Choice::OPERATORS.into_iter().find(|operator| rest.starts_with(operator))?;
    let rest = &rest[operator.len()..];
    let end = closing_brace(rest)?;
    let form = Form::Choice(Choice { operator, text: &rest[..end] });
    Some((Piece::Reference { name, form }, &rest[end + 1..]))
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'{' if depth == MAX_DEPTH => return None,
            b'{' => depth += 1,
            b'}' if depth == 0 => return Some(index),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}
