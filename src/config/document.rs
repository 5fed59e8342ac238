//! A TOML document in which every value has its position, so that errors can point at it.

use std::{borrow::Cow, path::Path};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
use toml_parser::{Source, lexer::TokenKind};

use super::text;
use crate::error::{Error, Result, error_at, excerpt};

/// Parses `text` and hands its top-level table to `read`.
pub fn parse<T>(text: &str, path: &Path, read: impl FnOnce(Node) -> Parsed<T>) -> Result<T> {
    let text = with_plain_spaces(text::with_unix_line_ends(text));
    let parsed = DeTable::parse(&text).map_err(|error| syntax_error(&text, &error));
    parsed
        .and_then(|table| {
            let value = Spanned::new(0..0, DeValue::Table(table.into_inner()));
            read(Node { key: "the file", key_offset: 0, value: &value })
        })
        .map_err(|error| error_at(path, &text, error.offset, &error.message))
}

/// The result of reading part of a document.
pub type Parsed<T> = Result<T, ParseError>;

/// What is wrong, and at which byte.
pub struct ParseError {
    pub offset: usize,
    pub message: String,
}

/// A value and its key.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub key: &'a str,
    key_offset: usize,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    /// A string, or a number, boolean or date as text: people add and omit quotes freely.
    pub fn scalar(self) -> Option<Cow<'a, str>> {
        Some(match self.value.get_ref() {
            DeValue::String(text) => Cow::Borrowed(text),
            DeValue::Integer(number) => number.to_string().into(),
            DeValue::Float(number) => number.as_str().into(),
            DeValue::Boolean(flag) => flag.to_string().into(),
            DeValue::Datetime(time) => time.to_string().into(),
            DeValue::Array(_) | DeValue::Table(_) => return None,
        })
    }

    pub fn is_list(self) -> bool {
        self.value.get_ref().is_array()
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    /// The items of a list. Any other value is a list of one.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let values: &[_] = match self.value.get_ref() {
            DeValue::Array(values) => values,
            _ => std::slice::from_ref(self.value),
        };
        values.iter().map(move |value| Self { value, ..self })
    }

    /// The entries of a table, in file order.
    pub fn entries(self) -> Parsed<Vec<Self>> {
        let DeValue::Table(table) = self.value.get_ref() else {
            return Err(self.expected("a table of KEY = VALUE entries"));
        };
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| Self { key: key.get_ref(), key_offset: key.span().start, value })
            .collect();
        entries.sort_by_key(|entry| entry.key_offset);
        Ok(entries)
    }

    /// Points `result`'s error at this value.
    pub fn locate<T>(self, result: Result<T, Error>) -> Parsed<T> {
        result.map_err(|error| self.error(error.message))
    }

    pub fn error(self, message: impl Into<String>) -> ParseError {
        ParseError { offset: self.value.span().start, message: message.into() }
    }

    pub fn key_error(self, message: impl Into<String>) -> ParseError {
        ParseError { offset: self.key_offset, message: message.into() }
    }

    /// The error for a value that should have been `wanted`.
    pub fn expected(self, wanted: &str) -> ParseError {
        let found = match self.scalar() {
            Some(text) => format!("{:?}", excerpt(&text, 40)),
            None if self.is_list() => "a list".to_owned(),
            None => "a table".to_owned(),
        };
        self.error(format!("{} cannot be {found}; give {wanted}", excerpt(self.key, 100)))
    }
}

/// Text copied from a web page has no-break spaces, which TOML allows only inside strings.
fn with_plain_spaces(text: Cow<'_, str>) -> Cow<'_, str> {
    const NO_BREAK: char = '\u{a0}';
    if !text.contains(NO_BREAK) {
        return text;
    }
    // Two spaces take as many bytes, so each token's span fits `text` too.
    let spaced = text.replace(NO_BREAK, "  ");
    let tokens = Source::new(&spaced).lex().map(|token| {
        let written = &text[token.span().start()..token.span().end()];
        match token.kind() {
            TokenKind::Whitespace => written.replace(NO_BREAK, " "),
            _ => written.to_owned(),
        }
    });
    tokens.collect::<String>().into()
}

/// The parser's error, with advice for the mistakes that are usual in a file of commands.
fn syntax_error(text: &str, error: &toml::de::Error) -> ParseError {
    let offset = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
    let line_start = text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let cause = error.message().trim_end();
    let cure = if line.starts_with("<<<<<<<") {
        "resolve the merge conflict"
    } else if line.starts_with("```") {
        "remove the Markdown fence"
    } else if line.contains(['“', '”', '‘', '’']) {
        "replace curly quotes with straight ones"
    } else if line.contains(['\u{200b}', '\u{feff}', '\0']) {
        "remove the invisible character on this line, and save the file as UTF-8"
    } else if cause.contains("duplicate") {
        "keep one of the two"
    } else if cause.contains("escape") || cause.contains("unicode") {
        "put text that has backslashes in 'single quotes'"
    } else if cause.contains("unquoted key") {
        "put a name that has other characters in quotes, as in [tasks.\"web:dev\"]"
    } else {
        "write TOML, such as key = \"text\""
    };
    ParseError { offset, message: format!("{cause}; {cure}") }
}
