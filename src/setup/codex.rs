//! The server's entry in Codex's `config.toml`.

use toml_edit::{Array, Document, DocumentMut, Item, Table, TableLike, Value, value};

use super::{
    Client, NAME,
    file::File,
    program::{Program, check_runs_mcp},
};
use crate::error::Result;

const SERVERS: &str = "mcp_servers";

/// An entry that is already there gets the program's path and what it lacks, and keeps the rest.
pub fn add(file: &File, program: Program) -> Result<String> {
    let mut document = parse(file)?;
    let before = document.to_string();
    let servers = document.entry(SERVERS).or_insert_with(|| {
        let mut servers = Table::new();
        servers.set_implicit(true);
        servers.into()
    });
    match servers.get(NAME) {
        Some(entry) => {
            program.check_replaceable(command(entry), file)?;
            let words = entry.get("args").and_then(Item::as_array).into_iter().flatten();
            check_runs_mcp(
                &Vec::from_iter(words.filter_map(|it| it.as_str().map(Into::into))),
                file,
            )?;
        }
        None => {
            let entry = Table::from_iter([("command", program.0)]);
            servers.as_table_like_mut().and_then(|servers| servers.insert(NAME, entry.into()));
        }
    }
    if let Some(entry) = servers[NAME].as_table_like_mut() {
        set_program(entry, program);
        pass_on_variables(entry, file)?;
    }
    // Printing can regroup dotted keys, so a file without a real change keeps its own text.
    let after = document.to_string();
    Ok(if after == before { file.text.clone() } else { with_line_ends_of(&file.text, &after) })
}

pub fn remove(file: &File) -> Result<String> {
    let mut document = parse(file)?;
    let servers = document.get_mut(SERVERS).and_then(Item::as_table_like_mut);
    let Some(servers) = servers.filter(|servers| servers.contains_key(NAME)) else {
        return Ok(file.text.clone());
    };
    // Removing a table would take the comments above its header too, which may be about anything.
    match servers.get_mut(NAME).and_then(Item::as_table_mut) {
        Some(entry) => entry.clear(),
        None => drop(servers.remove(NAME)),
    }
    Ok(with_line_ends_of(&file.text, &without_header(document.to_string())))
}

pub fn program(file: &File) -> Result<Option<String>> {
    Ok(entry(parse(file)?.as_table()).and_then(command).map(str::to_owned))
}

fn parse(file: &File) -> Result<DocumentMut> {
    let document: DocumentMut = file.text.parse().map_err(|error: toml_edit::TomlError| {
        file.malformed("TOML", error.span().map_or(0, |span| span.start), error.message().trim())
    })?;
    if document.get(SERVERS).is_some_and(|servers| !servers.is_table_like()) {
        return Err(file.refuse("mcp_servers is not a table; write each as [mcp_servers.NAME]"));
    }
    Ok(document)
}

fn entry(document: &Table) -> Option<&Item> {
    document.get(SERVERS)?.get(NAME)
}

fn command(entry: &Item) -> Option<&str> {
    entry.get("command")?.as_str()
}

fn set_program(entry: &mut dyn TableLike, Program(path): Program) {
    let command = entry.get_mut("command").and_then(Item::as_value_mut);
    if let Some(command) = command.filter(|command| command.as_str() != Some(path)) {
        let comments = command.decor().clone();
        *command = Value::from(path);
        *command.decor_mut() = comments;
    }
    match entry.get_mut("args").and_then(Item::as_array_mut) {
        Some(args) if args.iter().any(|arg| arg.as_str() == Some("mcp")) => {}
        Some(args) => args.push("mcp"),
        None => drop(entry.insert("args", value(Array::from_iter(["mcp"])))),
    }
}

fn pass_on_variables(entry: &mut dyn TableLike, file: &File) -> Result<()> {
    let names = entry.entry("env_vars").or_insert(value(Array::new())).as_array_mut();
    let names = names.ok_or_else(|| file.refuse("env_vars is not a list; correct it by hand"))?;
    for &name in Client::Codex.stripped_variables() {
        if !names.iter().any(|known| known.as_str() == Some(name)) {
            names.push(name);
        }
    }
    Ok(())
}

/// Cuts out the line `[mcp_servers.taskward]`, and the blank one above it.
fn without_header(text: String) -> String {
    let header = Document::parse(text.as_str()).ok().and_then(|document| entry(&document)?.span());
    let Some(header) = header else { return text };
    let before = text[..header.start].trim_end_matches([' ', '\t']);
    let before = before.strip_suffix('\n').filter(|rest| rest.ends_with('\n')).unwrap_or(before);
    let after = text[header.end..].split_once('\n').map_or("", |(_, rest)| rest);
    [before, after].concat()
}

/// Printing a document drops each `\r`. This gives unchanged lines their own line ends back, and
/// edited lines the end that most lines of `original` have.
fn with_line_ends_of(original: &str, printed: &str) -> String {
    let printed = printed.replace("\r\n", "\n");
    let old: Vec<_> = original.split_inclusive('\n').collect();
    let new: Vec<_> = printed.split_inclusive('\n').collect();
    let same = |(old, new): &(&&str, &&str)| old.replace("\r\n", "\n") == **new;
    let head = old.iter().zip(&new).take_while(same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(same).count();
    let is_crlf = 2 * original.matches("\r\n").count() > original.matches('\n').count();
    let edited = new[head..new.len() - tail].concat();
    let edited = if is_crlf { edited.replace('\n', "\r\n") } else { edited };
    [old[..head].concat(), edited, old[old.len() - tail..].concat()].concat()
}
