//! A bare MCP client on a server's standard streams.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
};

use serde_json::{Value, json};

use super::{PATIENCE, text};

pub struct Mcp {
    pub server: Child,
    /// Sent as `_meta` with every request.
    pub meta: Value,
    /// The messages that were not the answer being waited for, notifications among them.
    pub others: Vec<Value>,
    messages: Receiver<Value>,
    last_id: u64,
}

impl Mcp {
    /// Connects by `initialize`.
    pub fn start(command: Command) -> Self {
        Self::initialize(command, json!({}))
    }

    pub fn initialize(command: Command, capabilities: Value) -> Self {
        let mut mcp = Self::spawn(command, json!({}));
        let client = json!({ "name": "test", "version": "1" });
        mcp.request(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client }),
        );
        mcp.notify("notifications/initialized", json!({}));
        mcp
    }

    /// Connects as a client of 2026-07-28, which has no handshake and declares itself each time.
    pub fn start_stateless(command: Command, capabilities: Value) -> Self {
        let meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        Self::spawn(command, meta)
    }

    /// The server leads a process group, as under a real client.
    fn spawn(mut command: Command, meta: Value) -> Self {
        let mut server =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let (sender, messages) = channel();
        thread::spawn(move || {
            lines
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        Self { server, meta, others: Vec::new(), messages, last_id: 0 }
    }

    /// The result of a call that must succeed.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.finish(id)
    }

    /// The result of an ensure whose task must fail.
    #[track_caller]
    pub fn failure(&mut self, arguments: Value) -> Value {
        let result = self.result("task_ensure", arguments);
        assert_eq!(
            (&result["isError"], &result["structuredContent"]["status"]),
            (&json!(true), &json!("failed")),
            "{result}"
        );
        result["structuredContent"].clone()
    }

    /// The message of a call that must be refused with `code`.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value, code: &str) -> String {
        let result = self.result(tool, arguments);
        let body: Value = serde_json::from_str(text(&result["content"][0]["text"])).unwrap();
        assert_eq!(
            (&result["isError"], &body["error"]["code"]),
            (&json!(true), &json!(code)),
            "{body}"
        );
        text(&body["error"]["message"]).to_owned()
    }

    /// A call's whole result, whatever it is.
    #[track_caller]
    pub fn result(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.receive(id)["result"].take()
    }

    /// Sends a call without waiting for its answer.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// The result of a call that was begun, and must succeed.
    #[track_caller]
    pub fn finish(&mut self, id: u64) -> Value {
        let response = self.receive(id);
        let result = &response["result"];
        assert!(result["structuredContent"].is_object() && result["isError"] != true, "{response}");
        assert_eq!(result["content"][0]["text"], result["structuredContent"].to_string());
        result["structuredContent"].clone()
    }

    /// The whole response to any request.
    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.receive(id)
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    fn send(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"] = self.meta.clone();
        self.write(
            &json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
        self.last_id
    }

    fn write(&mut self, message: &Value) {
        self.server.stdin.as_ref().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// The whole response to a request that was sent.
    #[track_caller]
    pub fn receive(&mut self, id: u64) -> Value {
        loop {
            if let Some(index) = self.others.iter().position(|message| message["id"] == id) {
                return self.others.remove(index);
            }
            self.others
                .push(self.messages.recv_timeout(PATIENCE).expect("the server did not answer"));
        }
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
