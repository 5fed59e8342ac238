//! Named URLs. Streams, WebSockets and browsers are in tests/real/test_proxy.py.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    thread,
};

use serde_json::Value;

use crate::support::{
    PATIENCE, World, eventually, free_port, is_alive, kill, parent_of, pid, text,
};

const WEB: &str = "[tasks.web]\ncommand = 'fixture http 127.0.0.1:$PORT'\nport = 'auto'\n";

/// A running proxy, which is stopped at the end.
struct Proxy<'a> {
    world: &'a World,
    port: u16,
    pid: u32,
}

impl<'a> Proxy<'a> {
    fn start(world: &'a World) -> Self {
        let started = world.json(&["proxy", "start", "--port", &free_port().to_string()]);
        let number = |key: &str| started[key].as_u64().unwrap_or_else(|| panic!("{started}"));
        Self { world, port: number("port") as u16, pid: number("pid") as u32 }
    }

    fn get(&self, label: &str) -> (u16, String) {
        self.get_with(&format!("Host: {label}.localhost:{}", self.port))
    }

    fn get_with(&self, headers: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "GET / HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
    }
}

impl Drop for Proxy<'_> {
    fn drop(&mut self) {
        self.world.cli(&["proxy", "stop"]);
    }
}

fn ensure_in(world: &World, project: &Path, name: &str, address: &str) -> Value {
    let project = project.to_str().unwrap();
    world.json(&["ensure", name, "--project", project, "--", "fixture", "http", address])
}

fn label(ensured: &Value) -> &str {
    text(&ensured["task"]["named_url"])["http://".len()..].split('.').next().unwrap()
}

fn state(world: &World) -> String {
    text(&world.json(&["list"])["tasks"][0]["state"]).into()
}

fn doctor_level(world: &World) -> String {
    let report = world.json(&["doctor"]);
    let row = report["findings"].as_array().unwrap().iter().find(|it| it["topic"] == "proxy");
    text(&row.unwrap()["level"]).into()
}

#[test]
fn a_task_has_a_named_url_for_as_long_as_the_proxy_runs() {
    let world = World::new();
    world.write("tasks.toml", WEB);
    let before = world.json(&["ensure", "web"]);
    assert_eq!(before["task"].get("named_url"), None);
    assert_eq!(world.cli(&["proxy", "status"]).code, 1);

    let proxy = Proxy::start(&world);
    let (task, url) = (
        &world.json(&["list"])["tasks"][0],
        format!("http://web-project.localhost:{}", proxy.port),
    );
    assert_eq!((text(&task["named_url"]), &task["url"]), (&*url, &before["task"]["url"]));
    assert_eq!(proxy.get("WEB-project"), (200, pid(&before).to_string()));
    assert!(world.cli(&["proxy", "status"]).stdout.contains(&url));
    assert_eq!(world.json(&["proxy", "start"])["status"], "already_running");
    assert_eq!(world.cli(&["proxy", "start", "--port", &free_port().to_string()]).code, 2);

    kill(proxy.pid);
    eventually("its lock is free", || world.cli(&["proxy", "status"]).code == 1);
    assert_eq!(world.json(&["list"])["tasks"][0].get("named_url"), None);
    assert_eq!(doctor_level(&world), "warning");
    world.json(&["proxy", "start", "--port", &proxy.port.to_string()]);
    assert_eq!(proxy.get("web-project"), (200, pid(&before).to_string()));

    assert_eq!(world.json(&["proxy", "stop"])["status"], "stopped");
    assert_eq!((doctor_level(&world), state(&world)), ("ok".into(), "ready".into()));
    assert!(TcpStream::connect(("127.0.0.1", proxy.port)).is_err());
}

#[test]
fn a_taken_port_is_refused() {
    let (world, taken) = (World::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    assert_eq!(world.json(&["proxy", "start", "--port", &port])["error"]["code"], "port_in_use");
}

#[test]
fn namesakes_keep_their_own_labels_even_when_a_port_changes_hands() {
    let world = World::new();
    let proxy = Proxy::start(&world);
    let (first, second) = (world.other_project("a/shop"), world.other_project("b/shop"));
    let address = format!("127.0.0.1:{}", free_port());
    let old = ensure_in(&world, &first, "web", &address);
    assert_eq!(proxy.get("web-shop"), (200, pid(&old).to_string()));

    world.cli(&["stop", "web", "--project", first.to_str().unwrap()]);
    let new = ensure_in(&world, &second, "web", &address);
    assert!(label(&new).starts_with("web-shop-"));
    assert_eq!(proxy.get(label(&new)), (200, pid(&new).to_string()));
    let (status, body) = proxy.get("web-shop");
    assert!(status == 502 && body.starts_with("web is stopped"), "{body}");

    fs::remove_dir_all(&first).unwrap();
    assert_eq!(proxy.get("web-shop").0, 404);
    world.cli(&["proxy", "status"]);
    assert_eq!(label(&ensure_in(&world, &second, "web", &address)), label(&new));
}

#[test]
fn any_name_gives_one_dns_label_of_its_own() {
    let world = World::new();
    let proxy = Proxy::start(&world);
    let (project, long) = (world.other_project("店"), "x".repeat(100));
    let valid = regex::Regex::new("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$").unwrap();
    for name in ["Web:Dev", "web.dev", "网站", &long] {
        let ensured = ensure_in(&world, &project, name, "127.0.0.1:0");
        assert!(valid.is_match(label(&ensured)), "{ensured}");
        assert_eq!(proxy.get(label(&ensured)), (200, pid(&ensured).to_string()));
    }
}

#[test]
fn requests_start_a_declared_task_once_and_again_after_its_keeper_is_killed() {
    let world = World::new();
    world.write("tasks.toml", WEB);
    let proxy = Proxy::start(&world);
    let answers = thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(|| proxy.get("web-project"))).map(|it| it.join().unwrap())
    });
    let status = world.json(&["status", "web"]);
    assert_eq!(answers, [(); 8].map(|()| (200, pid(&status).to_string())));
    assert_eq!(status["task"]["run"], 1);
    assert!(status["task"]["named_url"].is_string(), "the proxy has dropped its lock");

    kill(parent_of(pid(&status)));
    eventually("a new run answers", || {
        let (code, body) = proxy.get("web-project");
        code == 200 && body != pid(&status).to_string()
    });
    assert!(!is_alive(pid(&status)));
}

#[test]
fn two_worktrees_that_could_have_a_name_are_not_guessed_between() {
    let world = World::new();
    let proxy = Proxy::start(&world);
    for folder in ["a/shop", "b/shop"] {
        let project = world.other_project(folder);
        world.write(project.join("tasks.toml"), WEB);
        world.cli(&["proxy", "status", "--project", project.to_str().unwrap()]);
    }
    let (status, body) = proxy.get("web-shop");
    assert!(status == 409 && body.contains("a/shop") && body.contains("b/shop"), "{body}");
}

#[test]
fn other_sites_unknown_hosts_and_a_read_only_policy_start_nothing() {
    let world = World::new();
    world.write("tasks.toml", format!("{WEB}[tasks.seed]\nkind = 'job'\ncommand = 'true'"));
    let proxy = Proxy::start(&world);
    let host = "Host: web-project.localhost";
    for (headers, status) in [
        (format!("{host}\r\nSec-Fetch-Site: cross-site"), 403),
        (format!("{host}\r\nSec-Fetch-Site: same-site"), 403),
        (format!("{host}\r\nOrigin: null"), 403),
        (format!("{host}\r\nOrigin: http://web-project.localhost.example"), 403),
        (format!("{host}\r\nReferer: http://other.localhost/"), 403),
        (format!("{host}\r\nSec-Fetch-Site: same-origin\r\nAccept: text/event-stream"), 503),
        (format!("{host}\r\nX-Taskward-Hops: 5"), 508),
        (format!("{host}\r\nHost: other.localhost"), 404),
        (format!("{host}.example"), 404),
        ("Host: a.web-project.localhost".into(), 404),
        ("Host: seed-project.localhost".into(), 404),
        ("Host: localhost".into(), 404),
        ("Accept: */*".into(), 404),
    ] {
        assert_eq!(proxy.get_with(&headers).0, status, "{headers}");
    }
    world.settings("[policy]\nread_only = true");
    assert_eq!(proxy.get("web-project").0, 403);
    assert_eq!(state(&world), "declared");

    world.settings("[policy]\ndeclared_only = true");
    assert_eq!(proxy.get_with(&format!("{host}\r\nOrigin: http://web-project.localhost")).0, 200);
    assert_eq!(proxy.get_with(&format!("{host}\r\nSec-Fetch-Site: cross-site")).0, 200);
}

#[test]
fn a_failed_start_answers_with_its_cause() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks.db]\ncommand = 'echo no \"<disk>\"; exit 3'\n\
         [tasks.web]\ncommand = 'cat'\ndepends_on = ['db']",
    );
    let proxy = Proxy::start(&world);
    let (status, body) = proxy.get("db-project");
    assert!(status == 502 && body.contains("exit code 3") && body.contains("no <disk>"), "{body}");
    let (status, body) = proxy.get_with("Host: web-project.localhost\r\nAccept: text/html");
    assert!(status == 502 && body.contains("needs db") && body.contains("no &lt;disk>"), "{body}");
}

#[test]
fn the_proxy_outlives_the_task_that_started_it_and_ends_with_its_state() {
    let world = World::new();
    let port = free_port();
    let ran = world.json(&["run", "--", &format!("taskward proxy start --port {port}")]);
    assert_eq!(ran["task"]["state"], "completed", "{ran}");
    let pid = world.json(&["proxy", "status"])["pid"].as_u64().unwrap() as u32;
    assert_eq!(Proxy { world: &world, port, pid }.get("nothing").0, 404);

    let proxy = Proxy::start(&world);
    fs::remove_dir_all(world.state().join("proxy")).unwrap();
    eventually("the proxy has ended", || !is_alive(proxy.pid));
}
