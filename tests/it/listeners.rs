//! Which of a task's listeners is the service, and what each may be sent.

use std::{
    io::Write,
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use crate::support::{Mcp, World, eventually, fetch, free_port, has_ipv6, kill, text};

const PAGE: &str = "200 <!doctype html><h1>shop</h1>";
const JSON: &str = "200 {\"ok\":true}";
/// Shell text that prints until the file `go` exists. Like a real build, it is one lasting process.
const BUILD: &str = "(until test -e go; do echo compiling; sleep 0.1; done)";

/// Shell text that serves the file `name` on `port`, and notes its pid in `name.pid`.
fn serve(name: &str, port: u16) -> String {
    format!("sh -c 'echo $$ > {name}.pid; exec fixture answer 127.0.0.1:{port} {name}'")
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

fn begin(mcp: &mut Mcp, mut arguments: Value) {
    (arguments["name"], arguments["wait_secs"]) = (json!("dev"), json!(0));
    mcp.call("task_ensure", arguments);
}

fn ensure(mcp: &mut Mcp, command: &str) -> Value {
    mcp.call("task_ensure", json!({ "name": "dev", "command": command }))["task"].take()
}

fn await_task(mcp: &mut Mcp, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let mut task = Value::Null;
    eventually(what, || {
        task = mcp.call("task_status", json!({ "name": "dev" }))["task"].take();
        holds(&task)
    });
    task
}

fn await_ready(mcp: &mut Mcp) -> Value {
    await_task(mcp, "it is ready", |task| task["state"] == "ready")
}

/// The task, after a wait for readiness that has to run out.
fn not_ready_within(mcp: &mut Mcp, wait_secs: f64) -> Value {
    let arguments = json!({ "name": "dev", "until": "ready", "wait_secs": wait_secs });
    let mut waited = mcp.call("task_wait", arguments);
    assert_eq!(waited["outcome"], "timeout", "{waited}");
    waited["task"].take()
}

fn await_listener(port: u16, mcp: &mut Mcp) {
    await_task(mcp, "it listens", |task| {
        task["ports"].as_array().is_some_and(|ports| ports.contains(&json!(port)))
    });
}

#[test]
fn the_url_is_the_sites_though_the_api_listens_and_is_printed_first() {
    let (world, api, site) = (World::new(), free_port(), free_port());
    world.write("api", JSON);
    world.write("site", PAGE);
    let mut mcp = world.mcp();
    let (serve_api, serve_site) = (serve("api", api), serve("site", site));
    let command = format!("{serve_api} & echo {}; {BUILD}; {serve_site} & wait", url(api));
    begin(&mut mcp, json!({ "command": command }));
    await_listener(api, &mut mcp);
    not_ready_within(&mut mcp, 1.0);
    world.write("go", "");
    assert_eq!(await_ready(&mut mcp)["url"], url(site));
}

#[test]
fn a_site_that_dies_beside_its_api_is_named_until_it_is_back_on_any_port() {
    let (world, api, site, next) = (World::new(), free_port(), free_port(), free_port());
    world.write("api", JSON);
    world.write("site", PAGE);
    let mut mcp = world.mcp();
    let sites = [site, site, next].map(|port| serve("site", port)).join("; read go; ");
    ensure(&mut mcp, &format!("{} & {sites}", serve("api", api)));
    for (port, later) in [(site, site), (site, next)] {
        await_task(&mut mcp, "the site serves", |task| task["url"] == url(port));
        kill(world.await_line("site.pid").parse().unwrap());
        let task = mcp.call("task_ensure", json!({ "name": "dev" }))["task"].take();
        assert_eq!((text(&task["state"]), task.get("url")), ("running", None));
        assert_eq!(task["reason"], format!("it no longer serves on port {port}"));
        mcp.call("task_input", json!({ "name": "dev", "input": "go", "wait_secs": 0 }));
        assert_eq!(await_ready(&mut mcp)["url"], url(later));
    }
}

#[test]
fn every_url_is_listed_and_a_second_server_that_dies_is_named() {
    let (world, api, site) = (World::new(), free_port(), free_port());
    world.write("api", JSON);
    world.write("site", PAGE);
    let mut mcp = world.mcp();
    ensure(&mut mcp, &format!("{} & {} & wait", serve("api", api), serve("site", site)));
    await_task(&mut mcp, "both answer", |task| task["urls"] == json!([url(site), url(api)]));
    let both = format!("{}  {}", url(site), url(api));
    assert!(world.cli(&["status", "dev"]).stdout.contains(&both));
    assert!(world.cli(&["list"]).stdout.contains(&format!("{} +1", url(site))));

    kill(world.await_line("api.pid").parse().unwrap());
    for tool in ["task_ensure", "task_status"] {
        let answer = mcp.call(tool, json!({ "name": "dev" }));
        let task = &answer["task"];
        assert_eq!(
            (text(&task["state"]), &task["url"], task.get("urls")),
            ("ready", &json!(url(site)), None)
        );
        assert!(text(&answer["hint"]).contains(&format!("no longer serves on port {api}")));
    }
}

#[test]
fn a_lasting_503_is_ready_with_a_hint_until_it_ends() {
    let (world, port) = (World::new(), free_port());
    world.write("site", "503 down");
    let mut mcp = world.mcp();
    let arguments = json!({ "name": "dev", "command": serve("site", port), "wait_secs": 60 });
    let ensured = mcp.call("task_ensure", arguments.clone());
    assert_eq!(
        (text(&ensured["task"]["state"]), &ensured["task"]["url"]),
        ("ready", &json!(url(port)))
    );
    assert!(text(&ensured["hint"]).contains("503"), "{ensured}");
    world.replace("site", PAGE);
    eventually("the hint is gone", || {
        mcp.call("task_ensure", arguments.clone()).get("hint").is_none()
    });
}

#[test]
fn a_printed_url_that_leads_to_another_task_names_it() {
    let (world, port) = (World::new(), free_port());
    let other = world.other_project("other");
    let mut mcp = world.mcp();
    let command = format!("fixture http 127.0.0.1:{port}");
    mcp.call("task_ensure", json!({ "name": "shop", "command": command, "cwd": other }));
    let printed = format!("echo http://localhost:{port}/");
    let mut hint = |command: String| {
        let ensured = mcp.call("task_ensure", json!({ "name": "dev", "command": command }));
        assert_ne!(ensured["task"]["url"], format!("http://localhost:{port}"));
        ensured["hint"].to_string()
    };
    let named = format!("the task shop of {}", other.display());
    assert!(hint(format!("{printed}; sleep 600")).contains(&named));
    if has_ipv6() {
        assert!(hint(format!("{printed}; fixture http '[::1]:{port}'")).contains(&named));
    }
    // Beside a URL of its own, it is that of a server which the task uses.
    assert_eq!(hint(format!("{printed}; fixture http 127.0.0.1:0 announce")), "null");
}

#[test]
fn an_unmarked_side_port_does_not_make_a_building_service_ready() {
    for side in [
        "fixture tcp 127.0.0.1:PORT",
        "fixture http 127.0.0.1:PORT",
        "fixture answer 127.0.0.1:PORT site",
    ] {
        let (world, first, port) = (World::new(), free_port(), free_port());
        world.write("site", PAGE);
        let mut mcp = world.mcp();
        let side = side.replace("PORT", &first.to_string());
        let (serve_site, site) = (serve("site", port), url(port));
        let command = format!(
            "echo building; (fixture setsid {side} >/dev/null &); {BUILD}; echo {site}; {serve_site}"
        );
        begin(&mut mcp, json!({ "command": command }));
        await_listener(first, &mut mcp);
        assert_eq!(not_ready_within(&mut mcp, 3.0).get("url"), None);
        world.write("go", "");
        assert_eq!(await_ready(&mut mcp)["url"], url(port));
    }
}

#[test]
fn a_port_that_is_known_for_a_helpers_never_makes_a_service_ready() {
    let world = World::new();
    let [metrics, labelled, flagged, debugger, site] = [(); 5].map(|()| free_port());
    world.write("metrics", "200 # HELP up Whether it is up");
    world.write("other", "404 no");
    world.write("site", PAGE);
    let mut mcp = world.mcp();
    let helpers = [
        serve("metrics", metrics),
        format!("echo 'HMR server on port {labelled}'; {}", serve("other", labelled)),
        format!("METRICS_PORT={flagged} {}", serve("other", flagged)),
        format!(
            "JAVA_OPTS=-agentlib:jdwp=address={debugger} fixture tcp 127.0.0.1:{debugger} >sent"
        ),
    ];
    let task =
        ensure(&mut mcp, &format!("{} & read go; {}", helpers.join(" & "), serve("site", site)));
    assert_eq!((text(&task["state"]), task.get("url")), ("running", None), "{task}");
    assert_eq!(
        (&task["ports"], world.read("sent")),
        (&json!([metrics, labelled, flagged]), "".into())
    );
    mcp.call("task_input", json!({ "name": "dev", "input": "go", "wait_secs": 0 }));
    assert_eq!(await_ready(&mut mcp)["url"], url(site));
}

#[test]
fn a_port_that_opens_before_the_declared_one_does_not_fail_a_dependant() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks.dev]\nport = 'auto'\n\
         command = 'fixture tcp 127.0.0.1:0 & read go; fixture http 127.0.0.1:$PORT'\n\
         [tasks.user]\ndepends_on = ['dev']\ncommand = 'echo $TASK_DEV_URL > given; sleep 600'",
    );
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "user", "wait_secs": 0 }));
    await_task(&mut mcp, "it has settled", |task| task["reason_code"] == "wrong_port");
    mcp.call("task_input", json!({ "name": "dev", "input": "go", "wait_secs": 0 }));
    assert_eq!(world.await_line("given"), await_ready(&mut mcp)["url"]);
}

#[test]
fn a_dependency_that_never_takes_its_port_fails_its_dependant_in_the_end() {
    let world = World::new();
    world.write(
        "tasks.toml",
        "[tasks.dev]\nport = 'auto'\nready_timeout = 3\ncommand = 'fixture http 127.0.0.1:0 announce'\n\
         [tasks.user]\ndepends_on = ['dev']\ncommand = 'sleep 600'",
    );
    let message =
        world.mcp().refusal("task_ensure", json!({ "name": "user" }), "dependency_failed");
    assert!(message.contains("needs dev, which is unhealthy"), "{message}");
}

#[test]
fn a_loading_page_is_not_ready() {
    for mut arguments in [json!({}), json!({ "ready_log": "http" })] {
        let (world, port) = (World::new(), free_port());
        world.write("site", "503 <p>loading</p>");
        let mut mcp = world.mcp();
        arguments["command"] =
            json!(format!("{} & sleep 0.2; echo {}; wait", serve("site", port), url(port)));
        begin(&mut mcp, arguments);
        await_task(&mut mcp, "it is loading", |task| {
            task["waiting_for"].to_string().contains("503")
        });
        not_ready_within(&mut mcp, 1.0);
        world.replace("site", PAGE);
        assert_eq!(await_ready(&mut mcp)["url"], url(port));
    }
}

#[test]
fn a_url_that_is_printed_late_wins_with_its_host_name() {
    let (world, silent, port) = (World::new(), free_port(), free_port());
    world.write("site", PAGE);
    let mut mcp = world.mcp();
    let servers = format!("{} & {} &", serve("site", silent), serve("site", port));
    ensure(&mut mcp, &format!("{servers} read go; echo http://shop.localhost:{port}/; wait"));
    mcp.call("task_input", json!({ "name": "dev", "input": "go", "wait_secs": 0 }));
    await_task(&mut mcp, "the URL is the printed one", |task| {
        assert_eq!(task["state"], "ready");
        task["url"] == format!("http://shop.localhost:{port}")
    });
}

#[test]
fn a_printed_host_that_does_not_lead_to_the_listener_gives_way_to_its_address() {
    let mut hosts = vec!["127.0.0.3", "0.0.0.0"];
    hosts.extend(has_ipv6().then_some("[::1]"));
    for host in hosts {
        let (world, port) = (World::new(), free_port());
        let command = format!("echo 'http://{host}:{port}'; fixture http 127.0.0.1:{port}");
        assert_eq!(ensure(&mut world.mcp(), &command)["url"], url(port));
    }
}

#[test]
fn a_task_that_has_said_where_to_look_is_sent_nothing_elsewhere() {
    let port = free_port();
    let declarations = [
        json!({ "port": port }),
        json!({ "port": port, "ready_http": "/" }),
        json!({ "ready_log": "signed in" }),
        json!({ "ready_http": url(port) }),
        json!({ "ready_command": "test -e signed-in" }),
    ];
    for mut arguments in declarations {
        let world = World::new();
        let mut mcp = world.mcp();
        let server =
            format!("fixture http 127.0.0.1:{port} & sleep 0.3; echo signed in; touch signed-in");
        arguments["command"] =
            json!(format!("fixture tcp 127.0.0.1:0 >sent & read go; {server}; wait"));
        begin(&mut mcp, arguments.clone());
        await_task(&mut mcp, "the sign-in listens", |task| task["ports"].is_array());
        mcp.call("task_input", json!({ "name": "dev", "input": "go", "wait_secs": 0 }));
        await_task(&mut mcp, "it has its URL", |task| task["url"] == url(port));
        assert_eq!(world.read("sent"), "", "{arguments}");
    }
}

#[test]
fn the_listener_of_a_printed_sign_in_link_is_sent_nothing() {
    let (world, port) = (World::new(), free_port());
    let link = format!("https://id.example/?redirect_uri=http%3A%2F%2Flocalhost%3A{port}");
    let task =
        ensure(&mut world.mcp(), &format!("echo '{link}'; fixture tcp 127.0.0.1:{port} >sent"));
    assert_eq!((text(&task["state"]), world.read("sent")), ("running", "".into()));
}

#[test]
fn a_first_answer_that_comes_after_the_verdict_still_gives_a_url() {
    let (world, port) = (World::new(), free_port());
    let mut mcp = world.mcp();
    let task = ensure(&mut mcp, &serve("site", port));
    assert_eq!((text(&task["state"]), task.get("url")), ("ready", None));
    world.write("site", PAGE);
    await_task(&mut mcp, "it has a URL", |task| task["url"] == url(port));
}

#[test]
fn a_server_that_takes_one_client_at_a_time_is_not_held_by_the_request() {
    let (world, port) = (World::new(), free_port());
    let task = ensure(&mut world.mcp(), &format!("fixture serial 127.0.0.1:{port} >sent"));
    assert_eq!(task["state"], "ready");
    let mut client = TcpStream::connect(("127.0.0.1", port)).unwrap();
    client.write_all(b"my turn\n").unwrap();
    eventually("the next client is served", || world.read("sent").contains("my turn"));
}

#[test]
fn a_forwarder_is_not_ready_before_the_server_behind_it() {
    let (world, port, inner) = (World::new(), free_port(), free_port());
    let mut mcp = world.mcp();
    begin(&mut mcp, json!({ "command": "sleep 600", "port": port }));
    let command = format!("fixture forward 127.0.0.1:{port} 127.0.0.1:{inner}");
    mcp.call("task_run", json!({ "command": command, "wait_secs": 0 }));
    await_listener(port, &mut mcp);
    not_ready_within(&mut mcp, 2.0);
    let command = format!("fixture http 127.0.0.1:{inner}");
    mcp.call("task_run", json!({ "command": command, "wait_secs": 0 }));
    assert_eq!(await_ready(&mut mcp)["url"], url(port));
}

#[test]
fn a_port_is_taken_only_on_the_addresses_that_conflict() {
    // Only Linux has more than one loopback address for IPv4.
    let Ok(stranger) = TcpListener::bind(("127.0.0.2", free_port())) else { return };
    let (world, port) = (World::new(), stranger.local_addr().unwrap().port());
    let mut mcp = world.mcp();
    let arguments = |name, command| json!({ "name": name, "command": command, "port": port });
    begin(&mut mcp, arguments("dev", "read go; fixture http $(echo 127.0.0).1:$PORT"));
    assert_eq!(not_ready_within(&mut mcp, 1.0).get("ports"), None, "the stranger's is not its own");
    mcp.call("task_input", json!({ "name": "dev", "input": "go", "wait_secs": 0 }));
    assert_eq!(await_ready(&mut mcp)["url"], url(port));

    let third = mcp.call("task_ensure", arguments("third", "exec fixture http 127.0.0.3:$PORT"));
    assert_eq!(fetch(text(&third["task"]["url"])), third["task"]["pid"].to_string());
    for command in ["fixture http 127.0.0.2:$PORT", "fixture http 0.0.0.0:$PORT", "sleep 600"] {
        mcp.refusal("task_ensure", arguments("fourth", command), "port_in_use");
    }
}
