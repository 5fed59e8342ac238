//! Files of `NAME=value` lines. They hold secrets, so no message quotes any of their values.
//!
//! The dotenv libraries do not fit: they substitute while they parse, from this process's
//! environment. A task needs references expanded at its start, and `pa$word` left alone.

use std::{path::Path, time::Duration};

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

/// Reads a named pipe, as secrets managers serve one. That may prompt the user, and takes the
/// content away from other readers.
pub async fn read_env_pipe(path: &Path) -> Result<Vec<(String, EnvValue)>> {
    const TIMEOUT: Duration = Duration::from_secs(10);
    let text = tokio::time::timeout(TIMEOUT, text::read_pipe(path)).await.map_err(|_| {
        Error::config(format!(
            "{}: this named pipe was not served within {} s; start or unlock the program that \
             writes to it",
            path.display(),
            TIMEOUT.as_secs()
        ))
    })?;
    parse(&text::with_unix_line_ends(&text?), path)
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
    // The usual readers pass over the comments and headings of other formats too.
    if line.starts_with(['#', ';', '[']) || line.starts_with("//") {
        return Ok(None);
    }
    let malformed = "this line is not NAME=value; start a comment with #, \
                     and put a value of several lines in quotes";
    let body = exported(line).unwrap_or(line);
    let split_at = |separator| body.split_once(separator).filter(|it| is_name(it.0.trim_end()));
    let Some((name, right)) = split_at("=").or_else(|| split_at(": ")) else {
        // A name alone marks a variable that is set elsewhere.
        return if is_name(without_comment(body).trim_end()) { Ok(None) } else { Err(malformed) };
    };
    let mut inside = start[line.len() - right.trim_start().len()..line.len()].chars();
    let quote = inside.next();
    let mut after = &start[line.len() - inside.as_str().len()..];
    let value = match quote {
        Some('"') => double_quoted(&mut after),
        Some('\'') => single_quoted(&mut after),
        Some('`') if let Some(value) = backquoted(&mut after) => Some(value),
        _ => return Ok(Some((name.trim_end(), unescaped(without_comment(right).trim())))),
    };
    let value = value.ok_or("the quote that opens this value is never closed; close it")?;
    if !ends_statement(take_line(&mut after)) {
        return Err("text follows the closing quote of this value; \
                    put the whole value in double quotes, with \\\" for each one inside");
    }
    *rest = after;
    Ok(Some((name.trim_end(), value)))
}

/// Whether `text` has at most a comment before the end of its first line.
fn ends_statement(text: &str) -> bool {
    let mut chars = text.chars().skip_while(|&c| c != '\n' && c.is_whitespace());
    matches!(chars.next(), None | Some('\n' | '#'))
}

fn take_line<'a>(rest: &mut &'a str) -> &'a str {
    let line;
    (line, *rest) = rest.split_once('\n').unwrap_or((rest, ""));
    line
}

fn exported(text: &str) -> Option<&str> {
    text.strip_prefix("export")?.strip_prefix([' ', '\t']).map(str::trim_start)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_.-:".contains(c))
}

/// As in a shell, `#` starts a comment only after a space, so `a#b` and `#fff` are values.
fn without_comment(value: &str) -> &str {
    let mut hashes = value.match_indices('#').map(|(index, _)| &value[..index]);
    hashes.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(value)
}

/// A value in which `\$` is the only escape.
fn unescaped(value: &str) -> EnvValue {
    template::classify(value.replace(r"\$", template::PLAIN_DOLLAR))
}

/// `\'` is a quote inside the value, except at the end of a line, as in `'C:\temp\'`.
fn single_quoted(rest: &mut &str) -> Option<EnvValue> {
    let text = *rest;
    let closes = |&end: &usize| !text[..end].ends_with('\\') || ends_statement(&text[end + 1..]);
    let end = text.match_indices('\'').map(|(index, _)| index).find(closes)?;
    *rest = &text[end + 1..];
    Some(EnvValue::Literal(text[..end].replace(r"\'", "'")))
}

/// Only backticks around the whole value are quotes.
fn backquoted(rest: &mut &str) -> Option<EnvValue> {
    let (value, after) = rest.split_once('`').filter(|(_, after)| ends_statement(after))?;
    *rest = after;
    Some(unescaped(value))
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
                '$' => value.push_str(template::PLAIN_DOLLAR),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            plain => value.push(plain),
        }
    }
    *rest = chars.as_str();
    Some(template::classify(value))
}
