//! Files of `NAME=value` lines. They hold secrets, so no message quotes any of their values.
//!
//! The dotenv libraries do not fit: they substitute while they parse, from this process's
//! environment, and for a bare `$NAME` too. A task needs references expanded at its start, and
//! `pa$word` left alone.

use std::path::Path;

use indexmap::IndexMap;

use super::{template, text};
use crate::{
    error::{Error, Result, error_at},
    task::{EnvValue, check_env},
};

/// The variables of the file at `path`, each once, in file order.
pub fn read_env_file(path: &Path) -> Result<Vec<(String, EnvValue)>> {
    let text = text::read(path)?.ok_or_else(|| {
        let path = path.display();
        Error::config(format!("{path}: no such file; create it, or remove it from env_file"))
    })?;
    parse(&text::with_unix_line_ends(&text), path)
}

fn parse(text: &str, path: &Path) -> Result<Vec<(String, EnvValue)>> {
    let mut variables = IndexMap::<String, EnvValue>::new();
    let mut total_bytes = 0;
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let offset = text.len() - rest.len();
        let refuse = |message: &str| error_at(path, text, offset, message);
        if let Some((name, mut value)) = statement(&mut rest).map_err(refuse)? {
            if let Some(earlier) = variables.get(name) {
                value = template::splice(value, name, earlier);
            }
            check_env(name, template::source(&value)).map_err(|error| refuse(&error.message))?;
            total_bytes += template::source(&value).len();
            if total_bytes > MAX_TOTAL_BYTES {
                return Err(refuse("the values grow past 8 MiB in all; refer to fewer of them"));
            }
            variables.insert(name.to_owned(), value);
        }
        rest = rest.trim_start();
    }
    Ok(variables.into_iter().collect())
}

/// Only a file that redefines variables in terms of themselves can reach this.
const MAX_TOTAL_BYTES: usize = 8 * 1024 * 1024;

type Scanned<T> = Result<T, &'static str>;

/// Takes one comment or assignment off the front of `rest`.
fn statement<'a>(rest: &mut &'a str) -> Scanned<Option<(&'a str, EnvValue)>> {
    let start = *rest;
    let line = take_line(rest);
    if line.starts_with('#') {
        return Ok(None);
    }
    let malformed = "this line is not NAME=value; start a comment with #, \
                     and put a value of several lines in quotes";
    let Some((left, right)) = line.split_once('=') else {
        // `export NAME` marks a variable that is set elsewhere.
        return exported(line).filter(|name| is_name(name)).map(|_| None).ok_or(malformed);
    };
    let name = exported(left).unwrap_or(left.trim_end());
    if !is_name(name) {
        return Err(malformed);
    }
    let Some(quote) = right.trim_start().chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        return Ok(Some((name, template::classify(without_comment(right).trim().to_owned()))));
    };
    *rest = &start[line.len() - right.trim_start().len() + 1..];
    let value = if quote == '"' { double_quoted(rest) } else { single_quoted(rest) };
    let value = value.ok_or("the quote that opens this value is never closed; close it")?;
    let after = take_line(rest).trim_start();
    if !after.is_empty() && !after.starts_with('#') {
        return Err("text follows the closing quote of this value; \
                    put the whole value in double quotes, with \\\" for each one inside");
    }
    Ok(Some((name, value)))
}

fn take_line<'a>(rest: &mut &'a str) -> &'a str {
    let line;
    (line, *rest) = rest.split_once('\n').unwrap_or((rest, ""));
    line
}

fn exported(text: &str) -> Option<&str> {
    text.trim_end().strip_prefix("export")?.strip_prefix([' ', '\t']).map(str::trim_start)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.-:".contains(c))
}

/// As in a shell, `#` starts a comment only after a space, so `a#b` and `#fff` are values.
fn without_comment(value: &str) -> &str {
    let mut hashes = value.match_indices('#').map(|(index, _)| &value[..index]);
    hashes.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(value)
}

fn single_quoted(rest: &mut &str) -> Option<EnvValue> {
    let value;
    (value, *rest) = rest.split_once('\'')?;
    Some(EnvValue::Literal(value.to_owned()))
}

fn double_quoted(rest: &mut &str) -> Option<EnvValue> {
    let mut value = String::new();
    let mut chars = rest.chars();
    loop {
        match chars.next()? {
            '"' => break,
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                't' => value.push('\t'),
                '$' if chars.as_str().starts_with('{') => value.push_str(template::PLAIN_DOLLAR),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            plain => value.push(plain),
        }
    }
    *rest = chars.as_str();
    Some(template::classify(value))
}
