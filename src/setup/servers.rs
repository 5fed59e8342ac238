//! The server's entry in the clients that are configured in JSON.

use jsonc_parser::{
    cst::{CstArray, CstInputValue, CstNode, CstObject},
    json,
};

use super::{
    Client, NAME,
    file::File,
    json::{Json, set_string, string},
    program::{Program, check_runs_mcp},
};
use crate::error::Result;

/// Cursor and VS Code replace this with the folder that is open.
const WORKSPACE: &str = "${workspaceFolder}";

/// An entry that is already there gets the program's path and what it lacks, and keeps the rest.
pub fn add(file: &File, client: Client, program: Program) -> Result<String> {
    let json = Json::parse(file)?;
    let servers = json.find_or_create(table(&json, client)?)?;
    let member = json.member(&servers, NAME)?;
    let entry = member.unwrap_or_else(|| servers.append(NAME, new_entry(client, program)));
    let entry = entry.object_value();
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
        if !arguments.iter().any(|word| names_folder(word)) {
            start_in_workspace(client, &entry, &words);
        }
        pass_on_variables(&json, client, &entry)?;
    }
    Ok(json.text())
}

fn names_folder(argument: &str) -> bool {
    ["--cwd", "--project", "--config"].iter().any(|flag| argument.starts_with(flag))
}

/// The editors may start a server in the home folder. The other clients start it where they run.
fn start_in_workspace(client: Client, entry: &CstObject, arguments: &CstArray) {
    match client {
        Client::Vscode if entry.get("cwd").is_none() => drop(entry.append("cwd", WORKSPACE.into())),
        // Cursor ignores an entry's `cwd`.
        Client::Cursor => {
            arguments.append("--cwd".into());
            arguments.append(WORKSPACE.into());
        }
        _ => {}
    }
}

/// Writes references and never values, which change with each login and may get committed.
fn pass_on_variables(json: &Json, client: Client, entry: &CstObject) -> Result<()> {
    for &name in client.stripped_variables() {
        let env = json.object(entry, "env")?.unwrap_or_else(|| entry.object_value_or_set("env"));
        let reference = match client {
            Client::Cursor => format!("${{env:{name}}}"),
            _ => format!("${name}"),
        };
        if env.get(name).is_none() {
            env.append(name, reference.into());
        }
    }
    Ok(())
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
