//! The hook entries, which have one form in every client that runs `taskward hook`:
//! `{"hooks": {EVENT: [{"hooks": [{"type": "command", "command": …}]}]}}`.

use jsonc_parser::{
    cst::{CstArray, CstInputValue, CstNode, CstObject},
    json,
};

use super::{
    Client,
    file::File,
    json::{Json, set_string, string},
    program::{Program, is_taskward},
};
use crate::{error::Result, task::Command};

const GUARD: &str = "--guard";
const REWAKE: &str = "--rewake";
/// In seconds, and longer than the hook's own wait.
const REWAKE_TIMEOUT: u32 = 150;

/// A hook that is already there gets the program's path, and keeps its matcher and settings.
pub fn add(file: &File, client: Client, program: Program, has_guard: bool) -> Result<String> {
    let json = Json::parse(file)?;
    let quoted = Command::Argv(vec![program.0.to_owned()]);
    let guard = if has_guard { format!(" {GUARD}") } else { String::new() };
    for &event in client.hook_events() {
        let mut ours = hooks_of(&json, event)?;
        ours.retain(|hook| program.is_same_or_taskward(&hook.program));
        let append = |hook: CstInputValue| -> Result<()> {
            let groups = json.find_or_create(&["hooks"])?.array_value_or_set(event);
            groups.append(json!({ "hooks": [hook] }));
            Ok(())
        };
        if ours.iter().all(|hook| hook.has(REWAKE)) {
            let command = format!("{quoted} hook{guard}");
            append(json!({ "type": "command", "command": command }))?;
        }
        if has_guard
            && (client, event) == (Client::Claude, "Stop")
            && !ours.iter().any(|hook| hook.has(REWAKE))
        {
            let command = format!("{quoted} hook {GUARD} {REWAKE}");
            append(
                json!({ "type": "command", "command": command, "asyncRewake": true, "timeout": REWAKE_TIMEOUT }),
            )?;
        }
        for hook in &ours {
            let added = if hook.has(GUARD) { "" } else { &guard };
            if hook.program != program.0 || !added.is_empty() {
                set_string(&hook.command, &format!("{quoted} hook{added}{}", hook.arguments));
            }
        }
    }
    Ok(json.text())
}

pub fn remove(file: &File, client: Client, program: Program) -> Result<String> {
    let json = Json::parse(file)?;
    for event in client.hook_events() {
        let mut ours = hooks_of(&json, event)?;
        ours.retain(|hook| program.is_same_or_taskward(&hook.program));
        ours.into_iter().for_each(Hook::remove);
    }
    Ok(json.text())
}

pub fn programs(file: &File, client: Client) -> Result<Vec<String>> {
    let json = Json::parse(file)?;
    let mut programs = Vec::new();
    for event in client.hook_events() {
        programs.extend(hooks_of(&json, event)?.into_iter().map(|hook| hook.program));
    }
    programs.retain(|program| is_taskward(program));
    Ok(programs)
}

/// An entry whose command is `PROGRAM hook`, where the program need not be taskward.
struct Hook {
    program: String,
    /// The command's text after `hook`.
    arguments: String,
    command: CstNode,
    entry: CstObject,
    group: CstObject,
    event: CstArray,
}

impl Hook {
    fn read(entry: CstObject, group: &CstObject, event: &CstArray) -> Option<Self> {
        let command = entry.get("command")?.value()?;
        let text = string(&command)?;
        let (program, arguments) = text.match_indices(" hook").take(8).find_map(|(index, _)| {
            let (before, arguments) = text.split_at(index);
            let [program] = shlex::split(before)?.try_into().ok()?;
            let is_whole = arguments.split_whitespace().next() == Some("hook");
            is_whole.then(|| (program, arguments[" hook".len()..].to_owned()))
        })?;
        Some(Self {
            program,
            arguments,
            command,
            entry,
            group: group.clone(),
            event: event.clone(),
        })
    }

    fn has(&self, flag: &str) -> bool {
        self.arguments.split_whitespace().any(|word| word == flag)
    }

    /// Removes the entry, and its group and event too if nothing is left in them, not even a
    /// comment.
    fn remove(self) {
        let is_empty = |list: &CstArray| {
            list.elements().is_empty() && !list.children().iter().any(CstNode::is_comment)
        };
        self.entry.remove();
        if self.group.array_value("hooks").is_some_and(|hooks| is_empty(&hooks)) {
            self.group.remove();
        }
        if let Some(member) = self.event.parent().filter(|_| is_empty(&self.event)) {
            member.remove();
        }
    }
}

fn hooks_of(json: &Json, event: &str) -> Result<Vec<Hook>> {
    let Some(events) = json.find(&["hooks"])? else { return Ok(Vec::new()) };
    let Some(event) = json.list(&events, event)? else { return Ok(Vec::new()) };
    let objects = |list: &CstArray| list.elements().into_iter().filter_map(|node| node.as_object());
    let mut hooks = Vec::new();
    for group in objects(&event) {
        let entries = group.array_value("hooks");
        hooks
            .extend(entries.iter().flat_map(objects).filter_map(|e| Hook::read(e, &group, &event)));
    }
    Ok(hooks)
}
