//! `${VAR}` and `${VAR:-default}`. Every other use of `$` is plain text.

use std::ffi::OsString;

use crate::task::EnvValue;

/// A template for a literal `$`. It is the default of the nameless variable, which is never set.
pub const PLAIN_DOLLAR: &str = "${:-$}";
/// Names that always expand to one brace, for text that must not open or close a reference.
const BRACES: [(&str, &str); 2] = [("_left_brace_", "{"), ("_right_brace_", "}")];

/// Expansion stops past this length. No system starts a program with so long a variable, so a cut
/// value makes the start fail and is never used.
const MAX_BYTES: usize = 1024 * 1024;
/// Braces nested deeper than this are plain text.
const MAX_DEPTH: usize = 16;

/// Expands `template`. An unset variable is empty, and a default also replaces an empty one.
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
            Piece::Reference { name, default } => {
                let value = match BRACES.iter().find(|(reserved, _)| *reserved == name) {
                    Some((_, brace)) => Some(brace.into()),
                    None => (!name.is_empty()).then(|| lookup(name)).flatten(),
                };
                expanded.push(match value.filter(|value| !value.is_empty()) {
                    Some(value) => value,
                    None => expand_os(default.unwrap_or_default(), lookup),
                });
            }
        }
    }
    expanded
}

/// A template if `text` may hold a reference, else a literal.
pub fn classify(text: String) -> EnvValue {
    if text.contains("${") {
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
        if let Piece::Reference { name, default } = piece {
            names.push(name);
            names.extend(references(default.unwrap_or_default()));
        }
    }
    names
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
            Piece::Reference { name, default } => {
                let default = default.map(|default| replace(default, target, replacement));
                replaced.push_str(&match (name == target, default) {
                    (true, Some(default)) if replacement.is_empty() => default,
                    (true, _) => replacement.to_owned(),
                    (false, Some(default)) => format!("${{{name}:-{default}}}"),
                    (false, None) => format!("${{{name}}}"),
                });
            }
        }
    }
    replaced
}

enum Piece<'a> {
    Text(&'a str),
    Reference { name: &'a str, default: Option<&'a str> },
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
    let body = text.strip_prefix("${")?;
    let (name, rest) = body.split_at(body.find(|c: char| !c.is_alphanumeric() && c != '_')?);
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    if let Some(after) = rest.strip_prefix('}') {
        return (!name.is_empty()).then_some((Piece::Reference { name, default: None }, after));
    }
    let rest = rest.strip_prefix(":-")?;
    let end = closing_brace(rest)?;
    Some((Piece::Reference { name, default: Some(&rest[..end]) }, &rest[end + 1..]))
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
