//! A running `taskward serve`, and a bare HTTP client for it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    time::Instant,
};

use serde_json::{Value, json};

use crate::support::{PATIENCE, World, text};

pub struct Served {
    server: Child,
    pub address: String,
}

/// An answer whose head has come.
pub struct Answer {
    pub status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

pub struct Events {
    id: Value,
    answer: Answer,
}

impl Events {
    #[track_caller]
    pub fn board(&mut self) -> Value {
        self.next("board").expect("the stream has ended")
    }

    #[track_caller]
    pub fn output(&mut self) -> Value {
        self.next("output").expect("the stream has ended")
    }

    /// The next message of this kind. `None` once the server has ended the stream.
    pub fn next(&mut self, kind: &str) -> Option<Value> {
        std::iter::from_fn(|| self.answer.next_message()).find_map(|it| it.get(kind).cloned())
    }
}

/// Makes a token, and returns its secret.
#[track_caller]
pub fn token(world: &World, name: &str, scope: &str, more: &[&str]) -> String {
    let ran = world.cli(&[&["token", "create", name, "--scope", scope], more].concat());
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout.strip_suffix('\n').unwrap().to_owned()
}

impl Served {
    pub fn start(world: &World, flags: &[&str]) -> Self {
        Self::start_by(world.command(&[]), flags)
    }

    /// `command` runs taskward with the arguments that it is given.
    pub fn start_by(mut command: Command, flags: &[&str]) -> Self {
        let port = crate::support::free_port().to_string();
        command.args(["--json", "serve", "--listen", &port]).args(flags);
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let said = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(said.contains("/mcp"), "{said}");
        Self { server, address: format!("127.0.0.1:{port}") }
    }

    /// The result of a tool call that must succeed.
    #[track_caller]
    pub fn call(&self, token: &str, tool: &str, arguments: Value) -> Value {
        let mut message = self.begin(token, tool, &arguments).message();
        assert!(message["result"]["structuredContent"].is_object(), "{message}");
        message["result"]["structuredContent"].take()
    }

    pub fn begin(&self, token: &str, tool: &str, arguments: &Value) -> Answer {
        self.rpc(token, "tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    /// A request as a client that has initialized makes it.
    pub fn rpc(&self, token: &str, method: &str, params: Value) -> Answer {
        self.post(token, "/mcp", &request(method, &params))
    }

    /// A request of 2026-07-28, by a client with the tasks extension.
    pub fn stateless(&self, token: &str, method: &str, mut params: Value) -> Answer {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
            "io.modelcontextprotocol/clientCapabilities": { "extensions": { "io.modelcontextprotocol/tasks": {} } },
        });
        let mut headers = vec![
            format!("Authorization: Bearer {token}"),
            "MCP-Protocol-Version: 2026-07-28".into(),
            format!("Mcp-Method: {method}"),
        ];
        let name = params.get("name").or(params.get("taskId"));
        headers.extend(name.map(|name| format!("Mcp-Name: {}", text(name))));
        self.send("POST", "/mcp", &headers, &request(method, &params))
    }

    /// The stream that a page of the dashboard has.
    #[track_caller]
    pub fn events(&self, token: &str) -> Events {
        let mut answer = self.get(token, "/api/events");
        Events { id: answer.message()["stream"].take(), answer }
    }

    /// A stream that also carries the output that `wanted` names.
    #[track_caller]
    pub fn follow(&self, token: &str, wanted: &Value) -> Events {
        let events = self.events(token);
        let choice = json!({ "stream": events.id, "number": 1, "output": wanted });
        assert_eq!(self.post(token, "/api/follow", &choice.to_string()).status, 204);
        events
    }

    pub fn get(&self, token: &str, path: &str) -> Answer {
        self.send("GET", path, &[format!("Authorization: Bearer {token}")], "")
    }

    pub fn post(&self, token: &str, path: &str, body: &str) -> Answer {
        self.send("POST", path, &[format!("Authorization: Bearer {token}")], body)
    }

    /// In HTTP/1.0, which spares the reader chunks. `headers` replace the usual ones of their name.
    pub fn send(&self, method: &str, path: &str, headers: &[String], body: &str) -> Answer {
        let usual = [
            format!("Host: {}", self.address),
            format!("Content-Length: {}", body.len()),
            "Content-Type: application/json".into(),
            "Accept: application/json, text/event-stream".into(),
        ];
        let name = |header: &String| header.split(':').next().map(str::to_owned);
        let usual = usual.iter().filter(|it| !headers.iter().any(|given| name(given) == name(it)));
        let head: String = usual.chain(headers).map(|header| format!("{header}\r\n")).collect();
        let mut stream = self.connect();
        stream
            .write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n{body}").as_bytes())
            .unwrap();
        Answer::read(stream)
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

impl Answer {
    pub fn read(stream: TcpStream) -> Self {
        let mut body = BufReader::new(stream);
        let lines = body.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        Self { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        let value = self.head.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_default()
    }

    /// The body's JSON, or that of its next event.
    #[track_caller]
    pub fn message(&mut self) -> Value {
        self.next_message().unwrap_or_else(|| panic!("no message after {:?}", self.head))
    }

    /// `None` once the server has ended the answer.
    pub fn next_message(&mut self) -> Option<Value> {
        let lines = self.body.by_ref().lines().map(Result::unwrap);
        // A stream's signs of life would keep the socket's own timeout from ever running out.
        let deadline = Instant::now() + PATIENCE;
        let mut lines = lines.inspect(|_| assert!(Instant::now() < deadline, "no message came"));
        lines.find_map(|line| line.strip_prefix("data:").unwrap_or(&line).parse().ok())
    }
}

fn request(method: &str, params: &Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params }).to_string()
}
