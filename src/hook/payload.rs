//! The event that a client writes to its hook, in the dialects of Claude Code, Codex and Gemini CLI.

use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde_json::{Deserializer, Value};

use crate::{
    api::StartedRun,
    error::{Error, Result},
};

/// The limit is this high because a tool's response may hold a whole image.
const MAX_BYTES: u64 = 32 << 20;
const SHELL_TOOLS: [&str; 5] =
    ["Bash", "run_shell_command", "shell", "shell_command", "exec_command"];

/// The fields of an event that the hook uses. Each client leaves some of them out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload {
    pub(super) hook_event_name: String,
    pub(super) session_id: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) tool_use_id: Option<String>,
    pub(super) agent_id: Option<String>,
    /// How long the tool ran. Only Claude Code says.
    #[serde(deserialize_with = "whole_number")]
    pub(super) duration_ms: Option<u64>,
    tool_name: Option<String>,
    tool_input: Value,
    tool_response: Value,
}

/// The kind of event, under one name for all clients.
pub enum HookEvent {
    /// A session starts, is resumed, or has been compacted.
    Start,
    Prompt,
    BeforeTool,
    AfterTool,
    Stop,
    Other,
}

impl Payload {
    /// Reads one event, without waiting for the input to end.
    pub fn read(input: impl Read) -> Result<Self> {
        let text = BufReader::new(DecodeReaderBytes::new(input.take(MAX_BYTES)));
        Self::deserialize(&mut Deserializer::from_reader(text)).map_err(|cause| {
            Error::invalid(format!("the input is not a hook event of at most 32 MiB: {cause}"))
        })
    }

    pub(super) fn event(&self) -> HookEvent {
        match &*self.hook_event_name {
            "SessionStart" => HookEvent::Start,
            "UserPromptSubmit" | "BeforeAgent" => HookEvent::Prompt,
            "PreToolUse" | "BeforeTool" => HookEvent::BeforeTool,
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => HookEvent::AfterTool,
            "Stop" | "AfterAgent" => HookEvent::Stop,
            _ => HookEvent::Other,
        }
    }

    pub(super) fn is_of_subagent(&self) -> bool {
        self.agent_id.is_some()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.hook_event_name == "PostToolUseFailure" || self.tool_response["error"].is_object()
    }

    /// The tool's name, without the prefix that a client puts before those of taskward.
    pub(super) fn bare_tool_name(&self) -> &str {
        let name = self.tool_name();
        &name[name.rfind("task_").unwrap_or(0)..]
    }

    pub(super) fn argument(&self, key: &str) -> Option<&str> {
        self.tool_input[key].as_str()
    }

    /// The command, if the tool is the client's shell.
    pub(super) fn shell_command(&self) -> Option<String> {
        if !SHELL_TOOLS.contains(&self.tool_name()) {
            return None;
        }
        match self.tool_input.get("command").or_else(|| self.tool_input.get("cmd"))? {
            Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
            text => text.as_str().map(str::to_owned),
        }
    }

    /// Whether the client was asked to put the whole command in the background.
    pub(super) fn is_in_background(&self) -> bool {
        ["run_in_background", "is_background"].iter().any(|key| self.tool_input[key] == true)
    }

    pub(super) fn may_start_jobs(&self) -> bool {
        matches!(self.bare_tool_name(), "task_run" | "task_ensure")
    }

    /// The run that the tool call started. A run that was already going does not count.
    pub(super) fn started(&self) -> Option<StartedRun> {
        let result = self.taskward_result()?;
        match result["status"].as_str()? {
            "started" | "restarted" => StartedRun::deserialize(&result["task"]).ok(),
            _ => None,
        }
    }

    /// Whether the tool's result holds a notice that begins with `text`.
    pub(super) fn has_notice(&self, text: &str) -> bool {
        let result = self.taskward_result().unwrap_or_default();
        let notices = result["notices"].as_array().into_iter().flatten();
        notices.filter_map(Value::as_str).any(|notice| notice.starts_with(text))
    }

    fn tool_name(&self) -> &str {
        self.tool_name.as_deref().unwrap_or_default()
    }

    /// The tool's result, if the tool is one of taskward's.
    fn taskward_result(&self) -> Option<Value> {
        if !self.tool_name().contains("task_") {
            return None;
        }
        find_result(&self.tool_response)
    }
}

/// A field in a form that was not foreseen must not cost the whole event.
fn whole_number<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    Ok(Value::deserialize(input)?.as_f64().map(|number| number as u64))
}

/// Searches a response for the result, which a client may wrap in objects, content blocks or text.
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
    use std::io;

    use serde_json::json;

    use super::*;

    /// The rest of an input that the client leaves open, where a read would block.
    struct LeftOpen;

    impl Read for LeftOpen {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            panic!("read past the end of the event")
        }
    }

    /// The event as it reads without a byte order mark, and with one.
    fn readings(event: &Value) -> [Payload; 2] {
        ["", "\u{feff}"]
            .map(|mark| Payload::read(format!("{mark}{event}").as_bytes().chain(LeftOpen)).unwrap())
    }

    fn assert_command_is_read(command: &str) {
        let event = |tool| json!({ "tool_name": tool, "tool_input": { "command": command } });
        for payload in readings(&event("Bash")) {
            assert_eq!(payload.shell_command().as_deref(), Some(command));
        }
        for payload in readings(&event("task_run")) {
            assert_eq!(payload.shell_command(), None);
        }
    }

    /// A task's output may look like a result itself, and must not be taken for one.
    fn assert_result_is_read(output: &str) {
        for (tool, status, run) in [
            ("mcp__taskward__task_run", "started", Some(7)),
            ("task_ensure", "restarted", Some(7)),
            ("task_run", "already_running", None),
            ("Bash", "started", None),
        ] {
            let task = json!({ "name": "job", "run": 7 });
            let result =
                json!({ "output": output, "status": status, "task": task, "notices": ["a ended"] });
            for response in [
                json!({ "structuredContent": result }),
                json!([{ "type": "text", "text": result.to_string() }]),
                json!(format!("Output: {result}{output}")),
            ] {
                for payload in readings(&json!({ "tool_name": tool, "tool_response": response })) {
                    assert_eq!(payload.started().map(|started| started.run), run);
                    assert_eq!(payload.has_notice("a ended"), tool != "Bash");
                    assert!(!payload.has_notice("b ended"));
                }
            }
        }
    }

    #[test]
    fn fuzz_hook_event() {
        let seeds = [
            r#"{"tool_name":"shell","tool_input":{"command":["sh","-c","é &"],"is_background":true}}"#,
            r#"{"tool_name":"task_run","tool_response":[{"text":"> {\"status\":\"started\",\"task\":{\"name\":\"j\",\"run\":1}}"}]}"#,
            r#"{"status":"started","task":{"name":"other","run":1},"notices":["b ended"]}"#,
        ];
        crate::fuzz::fuzz(&seeds, |bytes| {
            // As a whole event, the bytes may mean anything but must cause no panic.
            if let Ok(payload) = Payload::read(bytes) {
                let _ = (payload.shell_command(), payload.is_in_background(), payload.started());
            }
            let text = String::from_utf8_lossy(bytes);
            assert_command_is_read(&text);
            assert_result_is_read(&text);
        });
    }
}
