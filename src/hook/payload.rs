//! The event that a client writes to its hook, in the dialects of Claude Code, Codex and Gemini CLI.

use std::{
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Deserializer, Value};

use crate::{
    error::{Error, Result},
    task::Name,
};

/// A tool's response may hold a whole image.
const MOST_BYTES: u64 = 32 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const SHELL_TOOLS: [&str; 5] =
    ["Bash", "run_shell_command", "shell", "shell_command", "exec_command"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub(super) hook_event_name: String,
    pub(super) session_id: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) tool_use_id: Option<String>,
    agent_id: Option<String>,
    tool_name: Option<String>,
    tool_input: Value,
    tool_response: Value,
}

/// Where the agent is in its work.
pub enum Moment {
    /// Also after a resume or a compaction.
    Start,
    Prompt,
    BeforeTool,
    AfterTool,
    Stop,
    Other,
}

/// A run, as a tool's result names it.
#[derive(Deserialize)]
pub struct Started {
    pub name: Name,
    pub run: u32,
    project: Option<PathBuf>,
    host: Option<String>,
}

impl Started {
    /// The key of its project in the store, for a caller whose project is `own`.
    pub fn project(&self, own: &Path) -> PathBuf {
        let project = self.project.as_deref().unwrap_or(own);
        match &self.host {
            Some(host) => format!("{host}:{}", project.display()).into(),
            None => project.into(),
        }
    }
}

impl Payload {
    /// Reads one event, without waiting for the input to end.
    pub fn read(input: impl Read) -> Result<Self> {
        let mut input = BufReader::new(input.take(MOST_BYTES));
        if input.fill_buf().is_ok_and(|start| start.starts_with(BYTE_ORDER_MARK)) {
            input.consume(BYTE_ORDER_MARK.len());
        }
        Self::deserialize(&mut Deserializer::from_reader(input)).map_err(|cause| {
            Error::invalid(format!("the input is not a hook event of at most 32 MiB: {cause}"))
        })
    }

    pub(super) fn moment(&self) -> Moment {
        match &*self.hook_event_name {
            "SessionStart" => Moment::Start,
            "UserPromptSubmit" | "BeforeAgent" => Moment::Prompt,
            "PreToolUse" | "BeforeTool" => Moment::BeforeTool,
            "PostToolUse" | "AfterTool" => Moment::AfterTool,
            "Stop" | "AfterAgent" => Moment::Stop,
            _ => Moment::Other,
        }
    }

    pub(super) fn is_of_subagent(&self) -> bool {
        self.agent_id.is_some()
    }

    /// The command, if the tool is the client's shell.
    pub(super) fn shell_command(&self) -> Option<String> {
        self.tool_name.as_deref().filter(|name| SHELL_TOOLS.contains(name))?;
        match self.tool_input.get("command").or_else(|| self.tool_input.get("cmd"))? {
            Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
            text => text.as_str().map(str::to_owned),
        }
    }

    /// Whether the client was asked to put the whole command in the background.
    pub(super) fn is_in_background(&self) -> bool {
        ["run_in_background", "is_background"].iter().any(|key| self.tool_input[key] == true)
    }

    /// Whether the tool can start a job. Each client puts its own prefix before the name.
    pub(super) fn may_start_jobs(&self) -> bool {
        let name = self.tool_name.as_deref().unwrap_or_default();
        name.ends_with("task_run") || name.ends_with("task_ensure")
    }

    /// The run that the tool began. One that it found running is somebody else's.
    pub(super) fn started(&self) -> Option<Started> {
        let result = self.result()?;
        let has_begun = matches!(result["status"].as_str(), Some("started" | "restarted"));
        Started::deserialize(&result["task"]).ok().filter(|_| has_begun)
    }

    /// Whether the tool's own result has just told the agent `news`.
    pub(super) fn has_notice(&self, news: &str) -> bool {
        let result = self.result().unwrap_or_default();
        let notices = result["notices"].as_array().into_iter().flatten();
        notices.filter_map(Value::as_str).any(|notice| notice.starts_with(news))
    }

    fn result(&self) -> Option<Value> {
        self.tool_name.as_deref().filter(|name| name.contains("task_"))?;
        find_result(&self.tool_response)
    }
}

/// Clients hand on a result as an object, as text or as content blocks, in wrappers of their own.
fn find_result(response: &Value) -> Option<Value> {
    match response {
        Value::Object(members)
            if ["task", "notices"].iter().any(|it| members.contains_key(*it)) =>
        {
            Some(response.clone())
        }
        Value::Object(members) => members.values().find_map(find_result),
        Value::Array(items) => items.iter().find_map(find_result),
        Value::String(text) => {
            Value::deserialize(&mut Deserializer::from_str(&text[text.find('{')?..])).ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_hook_event() {
        let seeds = [
            r#"{"tool_name":"shell","tool_input":{"command":["sh","-c","a &"],"is_background":true}}"#,
            r#"{"tool_name":"task_run","tool_response":[{"text":"> {\"status\":\"started\",\"task\":{\"name\":\"j\",\"run\":1},\"notices\":[\"n\"]}"}]}"#,
        ];
        crate::fuzz::fuzz(&seeds, |bytes| {
            let Ok(payload) = Payload::read(bytes) else { return };
            let is_ours = payload.started().is_some() || payload.has_notice("n");
            assert!(!is_ours || payload.shell_command().is_none());
        });
    }
}
