//! What is refused whoever asks: other sites, exposure in the clear, and too much or too slow.

use std::io::{Read, Write};

use serde_json::json;

use super::served::{Answer, Served, token};
use crate::support::{World, eventually, text};

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_a_token() {
    let world = World::new();
    let served = Served::start(&world, &["--public-url", "https://tasks.example"]);
    let bearer = format!("Authorization: Bearer {}", token(&world, "ci", "write", &[]));
    let own = format!("Origin: http://{}", served.address);
    for (headers, status) in [
        (&[own.as_str()][..], 200),
        (&["Host: localhost:9", "Origin: http://localhost:9"], 200),
        (&["Host: [::1]:9"], 200),
        (&["Host: TASKS.example", "Origin: https://tasks.example"], 200),
        (&["Origin: https://tasks.example"], 200),
        (&["Host: other.example"], 403),
        (&["Host: other.example", "Origin: http://other.example"], 403),
        (&["Host: localhost.other.example"], 403),
        (&["Host: localhost", "Host: other.example"], 403),
        (&["Host: "], 403),
        (&["Origin: https://other.example"], 403),
        (&["Origin: http://tasks.example"], 403),
        (&["Origin: http://127.0.0.1:9"], 403),
        (&["Origin: null"], 403),
    ] {
        let all: Vec<_> = headers.iter().map(|it| it.to_string()).chain([bearer.clone()]).collect();
        let answer = served.send("POST", "/mcp", &all, PING);
        assert_eq!(answer.status, status, "{headers:?}");
        assert_eq!(answer.header("access-control-allow-origin"), "");
    }
}

#[test]
fn a_server_that_would_be_unsafe_or_useless_does_not_start() {
    let world = World::new();
    let served = Served::start(&world, &[]);
    let refusal = |flags: &[&str]| {
        text(&world.json(&[&["serve"], flags].concat())["error"]["message"]).to_owned()
    };
    assert!(refusal(&["--listen", "0.0.0.0:0"]).contains("--behind-proxy"));
    assert!(refusal(&["--listen", &served.address]).contains("is in use"));
    assert!(refusal(&["--listen=0", "--public-url", "https://a.example/b"]).contains("has a path"));
    world.write("empty.pem", "");
    let no_certificate = refusal(&["--listen=0", "--tls-cert=empty.pem", "--tls-key=empty.pem"]);
    assert!(no_certificate.contains(if cfg!(feature = "tls") { "empty.pem" } else { "`tls`" }));
    for (table, cause) in [
        ("issuer = 'http://id.example'", "use https"),
        ("subjects = ['alice']", "no issuer"),
        ("issuer = 'https://id.example'\nsubjects.bot.project = ''", "absolute path"),
        ("issuer = 'https://id.example'\nsubjects.bot.projcet = '/a'", "unknown key"),
    ] {
        world.settings(&format!("[oauth]\n{table}"));
        let message = refusal(&["--listen=0"]);
        assert!(message.contains(cause) && message.contains("config.toml"), "{message}");
    }
}

#[test]
fn bodies_are_bounded_and_must_be_json() {
    let world = World::new();
    let (served, secret) = (Served::start(&world, &[]), token(&world, "ci", "write", &[]));
    let bearer = format!("Authorization: Bearer {secret}");
    let announced = [bearer.clone(), "Content-Length: 4194305".into()];
    assert_eq!(served.send("POST", "/mcp", &announced, "").status, 413);

    let mut chunked = served.connect();
    let head =
        format!("POST /mcp HTTP/1.1\r\nHost: localhost\r\n{bearer}\r\nTransfer-Encoding: chunked");
    chunked
        .write_all(format!("{head}\r\n\r\n400001\r\n{}", " ".repeat(0x40_0001)).as_bytes())
        .unwrap();
    assert_eq!(Answer::read(chunked).status, 413);

    for body in ["", "{", &"[".repeat(100_000)] {
        let mut answer = served.post(&secret, "/mcp", body);
        assert_eq!((answer.status, &answer.message()["error"]["code"]), (400, &json!(-32700)));
    }
    assert_eq!(served.post(&secret, "/mcp", &format!("{}{PING}", " ".repeat(3 << 20))).status, 200);
}

#[test]
fn connections_are_bounded_and_slow_ones_are_dropped() {
    let world = World::new();
    let (served, secret) = (Served::start(&world, &[]), token(&world, "ci", "write", &[]));
    let mut slow_body = served.connect();
    let head = format!("POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {secret}");
    write!(slow_body, "{head}\r\nContent-Length: 9\r\n\r\n{{").unwrap();
    let mut slow_heads: Vec<_> = (1..512).map(|_| served.connect()).collect();
    write!(slow_heads[0], "{head}").unwrap();
    assert_eq!(served.post(&secret, "/mcp", PING).status, 503);

    assert_eq!(slow_heads[0].read(&mut [0]).unwrap(), 0);
    eventually("there is room again", || served.post(&secret, "/mcp", PING).status == 200);
    assert_eq!(Answer::read(slow_body).status, 408);
}

#[test]
fn more_waits_than_the_limit_on_open_files_are_served_and_tasks_keep_that_limit() {
    let world = World::new();
    // The hard limit leaves room for the files that 32 threads read, but not for a connection to the
    // keeper for each wait.
    let limited = r#"ulimit -Sn 64 && ulimit -Hn 410 && exec taskward "$@""#;
    let served = Served::start_by(world.command_of("sh".as_ref(), &["-c", limited, "sh"]), &[]);
    let secret = token(&world, "ci", "write", &[]);
    let command = "until [ -e go ]; do sleep 0.1; done; exit $(ulimit -n)";
    served.call(&secret, "task_run", json!({ "name": "job", "command": command, "wait_secs": 0 }));
    let wait = json!({ "name": "task_wait", "arguments": { "name": "job", "wait_secs": 300 } });
    let waits = Vec::from_iter((0..210).map(|_| served.rpc(&secret, "tools/call", wait.clone())));
    world.write("go", "");
    for mut answer in waits {
        let message = answer.message();
        assert_eq!(message["result"]["structuredContent"]["task"]["exit_code"], 64, "{message}");
    }
}
