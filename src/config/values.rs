//! The kinds of value that keys take: how each is read, checked and described.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use bytesize::ByteSize;
use regex_syntax::hir::{Hir, HirKind};
use serde_json::{Value, json};

use super::{
    document::{Node, Parsed},
    keys::{Keys, Setting, is_spelling_of},
    template,
};
use crate::{
    error::{Error, Result, excerpt},
    task::{
        Command, EnvValue, Kind, Name, Port, Restart, Signal, Span, Spec, check_env,
        compile_pattern,
    },
    watch::check_glob,
};

/// Reads `32MiB`, `10 MB` or a number of bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&bytes| bytes > 0).ok_or_else(|| {
        Error::invalid(format!(
            "{:?} is not a size above zero; write it as \"32MiB\", \"10 MB\" or a number of bytes",
            excerpt(text, 40)
        ))
    })
}

/// Refuses a value of `field` that is neither an http(s) URL nor a path.
pub fn check_probe_url(field: &str, value: &str) -> Result<()> {
    let has_host = |rest: &str| !rest.is_empty() && !rest.starts_with(['/', ':', '?', '#']);
    let is_url = value.split_once("://").is_some_and(|(scheme, rest)| {
        (is_spelling_of(scheme, "http") || is_spelling_of(scheme, "https")) && has_host(rest)
    });
    let problem = if !is_url && !value.starts_with('/') {
        "is not an http(s) URL or a path; write \"/health\" or \"http://localhost:$PORT/health\""
    } else if value.contains(|c: char| c.is_whitespace() || c.is_control()) {
        "holds a space or a control character; write a space as %20"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!("{field} {:?} {problem}", excerpt(value, 80))))
}

/// Text that may be left empty, which is the same as leaving its key out.
pub struct Text(pub Option<String>);
/// Shell text, which may be empty like [`Text`].
pub struct Script(pub Option<String>);
/// A regular expression, which may be empty like [`Text`].
pub struct Pattern(pub Option<String>);
/// A URL or a path, which may be empty like [`Text`].
pub struct ProbeUrl(pub Option<String>);
/// A path on the task's own server, which may be empty like [`Text`].
pub struct PagePath(pub Option<String>);
/// A `watch` glob, which may be empty like [`Text`].
pub struct Glob(pub Option<String>);
/// A program's name, without a folder.
pub struct ProgramName(pub Option<String>);
/// A length of time above zero.
pub struct Period(pub Span);
/// A number of bytes above zero.
pub struct Size(pub u64);
/// A table of variables.
pub struct Env(pub BTreeMap<String, EnvValue>);

/// An item of `env_file`, whose path may be empty like [`Text`].
pub struct EnvFileEntry {
    path: Option<String>,
    is_required: bool,
}

/// A port, or a template that gives one at each start.
pub enum PortValue {
    Given(Port),
    Template(String),
}

/// Implements [`Setting`] from a schema and the body of `read`.
macro_rules! setting {
    ($type:ty, $schema:tt, |$node:ident| $read:expr) => {
        impl Setting for $type {
            fn read($node: Node) -> Parsed<Self> {
                $read
            }

            fn schema() -> Value {
                json!($schema)
            }
        }
    };
}

setting!(String, { "type": "string" }, |node| {
    node.scalar().map(String::from).ok_or_else(|| node.expected("one string"))
});

setting!(bool, { "type": "boolean" }, |node| {
    let yes = ["true", "yes", "on", "1"].map(|word| (word, true));
    let no = ["false", "no", "off", "0"].map(|word| (word, false));
    choose(node, yes.into_iter().chain(no)).ok_or_else(|| node.expected("true or false"))
});

setting!(u32, { "type": "integer", "minimum": 0 }, |node| {
    number(node).ok_or_else(|| node.expected("a whole number, 0 or more"))
});

setting!(Text, { "type": "string" }, |node| optional(node, |_| Ok(())).map(Self));

setting!(Script, { "type": "string" }, |node| {
    optional(node, |text| Command::Shell(text.to_owned()).check()).map(Self)
});

setting!(Pattern, { "type": "string" }, |node| {
    optional(node, |pattern| check_pattern(node.key, pattern)).map(Self)
});

setting!(ProbeUrl, { "type": "string", "pattern": "^(/|https?://|$)" }, |node| {
    let url = String::read(node)?.trim().to_owned();
    if url.is_empty() {
        return Ok(Self(None));
    }
    node.locate(check_probe_url(node.key, &url)).map(|()| Self(Some(url)))
});

setting!(PagePath, { "type": "string", "pattern": "^(/|$)" }, |node| {
    match ProbeUrl::read(node) {
        Ok(ProbeUrl(path)) if path.as_ref().is_none_or(|it| it.starts_with('/')) => Ok(Self(path)),
        _ => Err(node.expected("a path on the task's own server, such as \"/cart\"")),
    }
});

setting!(Glob, { "type": "string" }, |node| optional(node, check_glob).map(Self));

setting!(ProgramName, { "type": "string", "pattern": "^[^/*]*$" }, |node| {
    let name = String::read(node)?.trim().to_owned();
    if name.contains(['/', '*']) {
        return Err(node.expected("a program's name, with no folder or wildcard"));
    }
    Ok(Self(Some(name).filter(|name| !name.is_empty())))
});

setting!(Name, { "type": "string" }, |node| from_text(node));

setting!(Signal, { "type": ["string", "integer"], "examples": ["TERM", "INT"] }, |node| {
    from_text(node)
});

setting!(Span, { "type": ["string", "number"], "examples": ["30s", "1m30s"] }, |node| {
    from_text(node)
});

setting!(Period, (Span::schema()), |node| match Span::read(node)? {
    span if span.duration() == Duration::ZERO => {
        Err(node.expected("a duration above zero, or leave the key out"))
    }
    span => Ok(Self(span)),
});

setting!(Size, { "type": ["string", "integer"], "examples": ["32MiB"] }, |node| {
    node.locate(parse_size(&String::read(node)?)).map(Self)
});

setting!(Kind, { "enum": ["service", "job"] }, |node| {
    choose(node, [("service", Self::Service), ("job", Self::Job)])
        .ok_or_else(|| node.expected("\"service\" or \"job\""))
});

setting!(Restart, { "enum": ["never", "on_failure", "always"] }, |node| {
    let never = ["never", "no", "false"].map(|word| (word, Self::Never));
    choose(node, never.into_iter().chain([("on_failure", Self::OnFailure), ("always", Self::Always)]))
        .ok_or_else(|| node.expected("\"never\", \"on_failure\" or \"always\""))
});

setting!(
    PortValue,
    { "anyOf": [
        { "type": "integer", "minimum": 0, "maximum": 65535 },
        { "const": "auto" },
        { "type": "string", "pattern": "\\$", "examples": ["${WEB_PORT:-3000}"] },
    ] },
    |node| {
        let from_variable = node.scalar().filter(|text| !template::references(text).is_empty());
        choose(node, [("auto", Port::Auto)])
            .or_else(|| number::<u16>(node).map(Port::from))
            .map(Self::Given)
            .or(from_variable.map(|text| Self::Template(text.into())))
            .ok_or_else(|| {
                node.expected("a number from 1 to 65535, \"auto\" or \"${WEB_PORT:-3000}\"")
            })
    }
);

setting!(EnvFileEntry, { "anyOf": [Text::schema(), env_file_keys().schema()] }, |node| {
    let entry = Self { path: None, is_required: true };
    if !node.is_table() {
        return Ok(Self { path: Text::read(node)?.0, ..entry });
    }
    let entry = env_file_keys().read(node, entry)?;
    match entry.path {
        Some(_) => Ok(entry),
        None => Err(node.error("this env_file has no path; write { path = \".env.local\" }")),
    }
});

fn env_file_keys() -> Keys<EnvFileEntry> {
    Keys::<EnvFileEntry>::new()
        .key("path", "The file, relative to this one.", |entry, Text(path)| entry.path = path)
        .key("required", "Whether it must exist. Default: true.", |entry, is_required| {
            entry.is_required = is_required
        })
}

/// Adds `entries` after the env files that `spec` has.
pub fn add_env_files(spec: &mut Spec, entries: Vec<EnvFileEntry>) {
    for EnvFileEntry { path, is_required } in entries {
        spec.env_file.extend(path.iter().map(Into::into));
        spec.optional_env_files.extend(path.filter(|_| !is_required).map(Into::into));
    }
}

setting!(Command, (Vec::<String>::schema()), |node| {
    let command = match node.scalar() {
        Some(text) => Self::Shell(text.into()),
        None if node.is_list() => Self::Argv(Vec::read(node)?),
        None => return Err(node.expected("a string, or a list of a program and its arguments")),
    };
    node.locate(command.check()).map(|()| command)
});

setting!(
    Env,
    { "type": "object", "additionalProperties": { "type": ["string", "number", "boolean"] } },
    |node| {
        // `Node::expected` would quote the value, which here could be a secret.
        let not_a_table = |_| node.error("env must be a table; write env = { NAME = \"value\" }");
        let variable = |entry: Node| {
            let value = String::read(entry)?;
            entry.locate(check_env(entry.key, &value))?;
            Ok((entry.key.to_owned(), template::classify(value)))
        };
        let entries = node.entries().map_err(not_a_table)?;
        entries.into_iter().map(variable).collect::<Parsed<_>>().map(Self)
    }
);

/// A list, or its only item.
impl<T: Setting> Setting for Vec<T> {
    fn read(node: Node) -> Parsed<Self> {
        if node.scalar().is_some_and(|text| text.is_empty()) {
            return Ok(Self::new());
        }
        node.items().map(T::read).collect()
    }

    fn schema() -> Value {
        json!({ "anyOf": [T::schema(), { "type": "array", "items": T::schema() }] })
    }
}

fn optional(node: Node, check: impl FnOnce(&str) -> Result<()>) -> Parsed<Option<String>> {
    let text = String::read(node)?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    node.locate(check(&text)).map(|()| Some(text))
}

fn from_text<T: FromStr<Err = Error>>(node: Node) -> Parsed<T> {
    node.locate(String::read(node)?.parse())
}

fn number<T: FromStr>(node: Node) -> Option<T> {
    let text = node.scalar()?;
    text.trim().strip_suffix(".0").unwrap_or(text.trim()).parse().ok()
}

fn choose<T>(node: Node, choices: impl IntoIterator<Item = (&'static str, T)>) -> Option<T> {
    let written = node.scalar()?;
    choices
        .into_iter()
        .find(|(word, _)| is_spelling_of(written.trim(), word))
        .map(|(_, value)| value)
}

/// Every call reads the whole file, and compiling a pattern takes far longer than parsing it. A
/// pattern that parses can only fail to compile by being too big, so small ones are just parsed.
fn check_pattern(field: &str, pattern: &str) -> Result<()> {
    if pattern.len() <= 1024
        && regex_syntax::parse(pattern).is_ok_and(|hir| compiled_size(&hir) <= 6400)
    {
        return Ok(());
    }
    compile_pattern(field, pattern).map(drop)
}

/// Estimates the compiled size: a Unicode class is large, and `x{9}` is nine copies of `x`.
fn compiled_size(hir: &Hir) -> u64 {
    match hir.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Class(_) => 100,
        HirKind::Repetition(repeated) => {
            let copies = repeated.max.unwrap_or(repeated.min).max(1);
            compiled_size(&repeated.sub).saturating_mul(copies.into())
        }
        other => other.subs().iter().map(compiled_size).fold(1, u64::saturating_add),
    }
}
