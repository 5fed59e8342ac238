//! The server's entry in the clients that are configured in JSON.

use jsonc_parser::{
    cst::{CstInputValue, CstNode, CstObject},
    json,
};

use super::{
    Client, NAME,
    file::File,
    json::{Json, set_string, string},
    program::{Program, check_runs_mcp},
};
use crate::error::Result;

/// An entry that is already there gets the program's path, and keeps its arguments and settings.
pub fn add(file: &File, client: Client, program: Program) -> Result<String> {
    let json = Json::parse(file)?;
    let servers = json.find_or_create(table(&json, client)?)?;
    let Some(member) = json.member(&servers, NAME)? else {
        servers.append(NAME, new_entry(client, program));
        return Ok(json.text());
    };
    let entry = member.object_value();
    let current = entry.as_ref().and_then(program_node);
    program.check_replaceable(current.as_ref().and_then(string).as_deref(), file)?;
    if let Some((entry, current)) = entry.zip(current) {
        set_string(&current, program.0);
        let words =
            entry.array_value("command").unwrap_or_else(|| entry.array_value_or_set("args"));
        let arguments = words.elements().iter().filter_map(string).collect::<Vec<_>>();
        let arguments = arguments.strip_prefix(&[program.0.to_owned()]).unwrap_or(&arguments);
        check_runs_mcp(arguments, file)?;
        if !arguments.iter().any(|word| word == "mcp") {
            words.append("mcp".into());
        }
    }
    Ok(json.text())
}

/// The table of servers stays even if it is left empty: some clients require it.
pub fn remove(file: &File, client: Client) -> Result<String> {
    let json = Json::parse(file)?;
    if let Some(servers) = json.find(table(&json, client)?)?
        && let Some(member) = json.member(&servers, NAME)?
    {
        member.remove();
    }
    Ok(json.text())
}

pub fn program(file: &File, client: Client) -> Result<Option<String>> {
    let json = Json::parse(file)?;
    let entry = json.find(&[table(&json, client)?, &[NAME]].concat())?;
    Ok(entry.as_ref().and_then(program_node).as_ref().and_then(string))
}

/// The keys that lead to the client's servers.
fn table(json: &Json, client: Client) -> Result<&'static [&'static str]> {
    // opencode 2 keeps its servers under `mcp.servers`, and also reads the form of opencode 1.
    let is_nested = |mcp: CstObject| {
        let nested = mcp.object_value("servers");
        mcp.get(NAME).is_none() && nested.is_some_and(|servers| servers.get("type").is_none())
    };
    Ok(match client {
        Client::Opencode if json.find(&["mcp"])?.is_some_and(is_nested) => &["mcp", "servers"],
        Client::Opencode => &["mcp"],
        Client::Vscode => &["servers"],
        _ => &["mcpServers"],
    })
}

fn new_entry(client: Client, Program(path): Program) -> CstInputValue {
    match client {
        Client::Opencode => json!({ "type": "local", "command": [path, "mcp"] }),
        Client::Gemini => json!({ "command": path, "args": ["mcp"] }),
        _ => json!({ "type": "stdio", "command": path, "args": ["mcp"] }),
    }
}

/// `command`, or its first word where it is a list.
fn program_node(entry: &CstObject) -> Option<CstNode> {
    let command = entry.get("command")?.value()?;
    match command.as_array() {
        Some(words) => words.elements().into_iter().next(),
        None => Some(command),
    }
}
