//! A server or a command that may be killed in the middle of a call.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, channel},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use super::script::Call;
use crate::support::{PATIENCE, World};

pub struct FrontEnd {
    /// Reaped only when this is dropped, so its pid is safe to signal until then.
    process: Child,
    lines: Receiver<String>,
    last_id: u64,
}

impl FrontEnd {
    pub fn server(world: &World) -> Self {
        let mut server = Self::spawn(world.command(&["mcp"]).stdin(Stdio::piped()));
        let client = json!({ "name": "chaos", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
        server.request("initialize", hello);
        server.lines.recv_timeout(PATIENCE).unwrap();
        server.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        server
    }

    /// A command that makes `call`.
    pub fn shell(world: &World, call: &Call) -> Self {
        Self::spawn(world.command(&[]).args(call.words()))
    }

    /// Has a server make `call`.
    pub fn send(&mut self, Call { verb, arguments }: &Call) {
        self.request(
            "tools/call",
            json!({ "name": format!("task_{verb}"), "arguments": arguments }),
        );
    }

    /// The result or the error, which read the same from a server and from a command.
    pub fn answer(&self, limit: Duration) -> Result<Value, RecvTimeoutError> {
        let message: Value = serde_json::from_str(&self.lines.recv_timeout(limit)?).unwrap();
        let text = message["result"]["content"][0]["text"].as_str();
        Ok(text.map(|text| serde_json::from_str(text).unwrap()).unwrap_or(message))
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    fn spawn(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Self { process, lines, last_id: 0 }
    }

    fn request(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }),
        );
    }

    /// A server that has died shows by giving no answer.
    fn write(&mut self, message: Value) {
        let _ = self.process.stdin.as_ref().unwrap().write_all(format!("{message}\n").as_bytes());
    }
}

impl Drop for FrontEnd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
