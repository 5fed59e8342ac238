//! What the task file says across tasks: ports, shared env files, groups and `once`.

use std::{fs, net::TcpListener, process::Command, thread};

use serde_json::{Value, json};

use crate::support::{World, eventually, free_port, text};

fn port(world: &World, name: &str) -> Value {
    world.json(&["status", name])["task"]["ports"][0].take()
}

fn job(name: &str, command: &str, rest: &str) -> String {
    format!("[tasks.{name}]\nkind = 'job'\ncommand = '{command}'\n{rest}\n")
}

fn server(name: &str, rest: &str) -> String {
    format!(
        "[tasks.{name}]\ncommand = 'echo $SHOWN > {name}; exec fixture http 127.0.0.1:${{PORT:-0}}'\n{rest}\n"
    )
}

#[test]
fn two_servers_name_each_others_ports_whichever_starts_first() {
    let world = World::new();
    let api = server("api", "port = 'auto'\nenv.SHOWN = '${TASK_WEB_PORT}'");
    world.write("tasks.toml", api + &server("web", "port = 'auto'\nenv.SHOWN = '$TASK_API_PORT'"));
    world.json(&["ensure", "api"]);
    world.json(&["ensure", "web"]);
    let told = world.await_line("api");
    assert_eq!(told, port(&world, "web").to_string());
    assert_eq!(world.await_line("web"), port(&world, "api").to_string());

    // Another program takes the port, and so the one that was told of it is out of date.
    world.json(&["stop", "web"]);
    let _holder = TcpListener::bind(format!("127.0.0.1:{told}")).unwrap();
    world.json(&["ensure", "web"]);
    assert_eq!(world.json(&["status", "api"])["task"]["stale"], true);
    world.json(&["restart", "api"]);
    assert_eq!(world.await_line("api"), port(&world, "web").to_string());
}

#[test]
fn a_port_or_url_that_would_be_empty_is_refused() {
    let world = World::new();
    world.write("own.env", "TASK_QUEUE_URL=amqp://");
    world.write("typo.env", "A=${TASK_BD_PORT}");
    let others = server("db", "port = 'auto'") + &server("cache", "");
    for (command, rest, cause) in [
        ("true", "env.A = '${TASK_BD_PORT}'", Some("the nearest is TASK_DB_PORT")),
        ("echo $TASK_BD_PORT", "", Some("the nearest is TASK_DB_PORT")),
        ("true", "env_file = 'typo.env'", Some("the nearest is TASK_DB_PORT")),
        ("true", "env.A = '${TASK_CACHE_PORT}'", Some("cache has no port")),
        ("true", "env.A = '${TASK_DB_URL}'", Some("only the dependants of db")),
        ("true", "env.A = '${TASK_BD_PORT:-1}'", None),
        ("echo $TASK_QUEUE_URL", "env_file = 'own.env'", None),
        ("true", "[env]\nA = '${TASK_CACHE_URL}'", None),
    ] {
        world.write("tasks.toml", others.clone() + &job("t", command, rest));
        for answer in [world.json(&["validate"]), world.json(&["ensure", "t"])] {
            match cause {
                Some(cause) => {
                    assert_eq!(answer["error"]["code"], "config_error", "{rest}: {answer}");
                    assert!(text(&answer["error"]["message"]).contains(cause), "{answer}");
                }
                None => assert_eq!(answer.get("error"), None),
            }
        }
    }
}

#[test]
fn a_port_comes_from_a_variable_at_each_start() {
    let world = World::new();
    let (from_file, from_shell) = (free_port(), free_port());
    let web = server("web", "port = '${WEB_PORT:-auto}'");
    let file = "env_file = { path = '.env', required = false }\n".to_owned() + &web;
    world.write("tasks.toml", file.clone() + &job("show", "echo $TASK_WEB_PORT", ""));
    let shown = || world.json(&["run", "show"])["output"].take();

    let ensure = world.command(&["ensure", "web"]).env("WEB_PORT", from_shell.to_string()).output();
    assert!(ensure.unwrap().status.success());
    // A caller without the variable neither restarts the task nor misreads its port.
    let again = world.json(&["ensure", "web"]);
    assert_eq!(
        (text(&again["status"]), &again["task"]["stale"]),
        ("already_running", &Value::Null)
    );
    assert_eq!((port(&world, "web"), shown()), (json!(from_shell), json!(from_shell.to_string())));

    world.json(&["stop", "web"]);
    let reserved = shown();
    assert_eq!(world.json(&["ensure", "web"])["task"]["ports"][0].to_string(), text(&reserved));
    world.write(".env", format!("WEB_PORT={from_file}"));
    assert_eq!(world.json(&["ensure", "web"])["task"]["ports"], json!([from_file]));

    world.write("tasks.toml", file + &server("twin", &format!("port = {from_file}")));
    assert!(text(&world.json(&["validate"])["warnings"][0]).starts_with("web, twin all have port"));
    world.write(".env", "WEB_PORT=http");
    assert_eq!(world.json(&["ensure", "web"])["error"]["code"], "config_error");
}

#[test]
fn the_files_env_files_lie_below_a_tasks_own_and_may_be_optional() {
    let world = World::new();
    let shared = "env_file = ['.env', { path = '.env.local', required = false }]\n";
    world.write("tasks.toml", shared.to_owned() + &job("t", "echo $A $B $C", "env_file = 'own'"));
    world.write(".env", "A=shared\nB=shared\nC=shared");
    world.write("own", "C=own");
    assert_eq!(world.cli(&["validate", "--strict"]).code, 0);
    assert_eq!(world.json(&["run", "t"])["output"], "shared shared own");
    world.write(".env.local", "B=local\nC=local");
    assert_eq!(world.json(&["run", "t"])["output"], "shared local own");
    fs::remove_file(world.project.join(".env")).unwrap();
    assert_eq!(world.json(&["run", "t"])["error"]["code"], "config_error");
}

#[test]
fn a_named_pipe_is_read_once_for_a_start_and_at_no_other_time() {
    let world = World::new();
    let pipe = world.project.join(".env");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let file = |rest| format!("env_file = '.env'\n{}{}", server("a", ""), server("b", rest));
    world.write("tasks.toml", file(""));
    let writer = thread::spawn(move || fs::write(pipe, "SHOWN=served\n"));
    let mut mcp = world.mcp();
    for words in [&["validate", "--strict"][..], &["list"], &["doctor"]] {
        world.cli(words);
    }
    assert!(!writer.is_finished());
    assert_eq!(world.cli(&["up", "-d"]).code, 0);
    assert_eq!([world.await_line("a"), world.await_line("b")], ["served"; 2]);

    // Nothing writes any more. The keeper's own restart has the values of the last start.
    world.replace("tasks.toml", &file("watch = 'code'"));
    assert_eq!(mcp.call("task_ensure", json!({ "name": "b" }))["status"], "already_running");
    fs::remove_file(world.project.join("b")).unwrap();
    world.write("code", "");
    assert_eq!(world.await_line("b"), "served");

    let refusal = mcp.refusal("task_ensure", json!({ "name": "a", "force": true }), "config_error");
    assert!(refusal.contains("was not served within 10 s"), "{refusal}");
    assert_eq!(world.json(&["status", "a"])["task"]["state"], "ready");
}

#[test]
fn a_group_stands_for_its_members() {
    let world = World::new();
    let tasks = [
        server("db", ""),
        server("api", "depends_on = 'db'"),
        server("worker", ""),
        server("web", "depends_on = 'all'\nenv.SHOWN = '${TASK_API_URL}'"),
        "[tasks.backend]\ndepends_on = ['api', 'worker']\n[tasks.all]\ndepends_on = 'backend'"
            .into(),
    ];
    world.write("tasks.toml", tasks.concat());
    let alive = || {
        let tasks = world.json(&["list"])["tasks"].take();
        Value::from_iter(
            tasks
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["alive"] == true)
                .map(|it| it["name"].clone()),
        )
    };
    assert_eq!(world.cli(&["up", "-d", "backend"]).code, 0);
    assert_eq!(alive(), json!(["db", "api", "worker"]));
    assert_eq!(world.cli(&["logs", "backend"]).code, 0);
    assert_eq!(world.json(&["restart", "backend"])["tasks"].as_array().unwrap().len(), 3);
    assert!(world.cli(&["status", "backend"]).stderr.contains("is a group"));
    assert_eq!(world.json(&["stop", "backend"])["names"], json!(["api", "worker"]));
    assert_eq!(alive(), json!(["db"]));

    let ensured = world.mcp().call("task_ensure", json!({ "name": "all" }));
    assert!(text(&ensured["hint"]).contains("group of worker, api"), "{ensured}");
    assert_eq!(alive(), json!(["db", "api", "worker"]));
    world.json(&["down"]);
    world.json(&["ensure", "web"]);
    assert!(world.await_line("web").starts_with("http://"));
    assert_eq!(alive(), json!(["db", "api", "worker", "web"]));
}

#[test]
fn a_once_job_runs_until_it_has_completed_as_it_is_declared() {
    let world = World::new();
    let write = |version: u32| {
        let seed = job(
            "seed",
            &format!("echo {version} >> seeded; test -e fixed"),
            "once = true\ndepends_on = 'db'",
        );
        world.write(
            "tasks.toml",
            server("db", "") + &seed + &job("t", "true", "depends_on = 'seed'"),
        );
    };
    let seeded = || {
        world.cli(&["run", "t"]);
        world.read("seeded").replace('\n', "")
    };
    write(1);
    assert_eq!(seeded(), "1");
    world.write("fixed", "");
    assert_eq!([seeded(), seeded()], ["11"; 2]);

    world.json(&["down"]);
    world.settings("limits.retention = '1ms'");
    eventually("its record is pruned", || {
        world.json(&["list"])["tasks"][1]["state"] == "declared"
            && world.json(&["status", "seed"])["task"]["state"] == "declared"
    });
    world.settings("");
    assert_eq!(seeded(), "11");
    assert_eq!(world.json(&["status", "db"])["task"]["state"], "ready");

    write(2);
    assert_eq!([seeded(), seeded()], ["112"; 2]);
    world.cli(&["run", "seed"]);
    assert_eq!(seeded(), "1122");
    world.json(&["down", "--purge"]);
    assert_eq!(seeded(), "11222");

    std::fs::remove_file(world.project.join("fixed")).unwrap();
    assert_ne!(world.cli(&["run", "seed"]).code, 0);
    world.write("fixed", "");
    assert_eq!([seeded(), seeded()], ["1122222"; 2]);
}

#[test]
fn a_start_is_refused_while_a_demanded_variable_is_missing() {
    let world = World::new();
    let env = "env = { REGION = '${REGION:?ask the team}', AT = '${PWD:?}' }\nenv_file = '.env'";
    world.write("tasks.toml", job("t", "echo $REGION >seen", env));
    for content in ["", "REGION="] {
        world.write(".env", content);
        let refused = world.cli(&["run", "t"]);
        assert!(refused.stderr.contains("t needs the variable REGION (ask the team)"), "{content}");
    }
    world.write(".env", "REGION=north");
    assert_eq!(world.cli(&["run", "t"]).code, 0);
    assert_eq!(world.read("seen"), "north\n");
}

#[test]
fn calls_at_the_same_time_run_a_once_job_once() {
    let world = World::new();
    let names = ["a", "b", "c", "d", "e", "f"];
    let dependants = names.map(|name| job(name, "true", "depends_on = 'seed'")).concat();
    world.write("tasks.toml", job("seed", "echo ran >> seeded", "once = true") + &dependants);
    thread::scope(|scope| {
        for name in names {
            let world = &world;
            scope.spawn(move || assert_eq!(world.cli(&["run", name]).code, 0));
        }
    });
    assert_eq!(world.read("seeded"), "ran\n");
}
