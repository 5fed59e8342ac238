//! Which pages an edit sends the check to, and edits that the running app has not loaded.

use serde_json::{Value, json};

use super::{ECHO, assert_verdict, check, messages, print, start};
use crate::support::{World, text};

const SERVER: &str = "fixture http 127.0.0.1:0";

#[test]
fn the_pages_that_use_an_edited_file_are_requested_and_no_endpoint_is() {
    let world = World::new();
    world.write(".next/trace", "");
    world.write("app/page.jsx", "");
    world.write(
        "app/(shop)/cart/page.jsx",
        "import Row from '../../../parts/Row'; fetch('/api/reset')",
    );
    world.write("parts/Row.jsx", "import { price } from './price'");
    world.write("parts/price.js", "");
    world.write("app/api/reset/route.js", "import { price } from '../../../parts/price'");
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &format!("{SERVER} & cat"));

    world.write("requests.log", "");
    world.write("routes", "/cart 500");
    world.write("parts/price.js", "export const price = (");
    assert_eq!(messages(&check(&mut mcp, json!({}))), ["GET /cart answered 500"]);
    world.write("routes", "");
    assert_verdict(&check(&mut mcp, json!({})), "ok", "GET / answered 200; also asked: /cart");

    world.write("app/api/reset/route.js", "");
    assert_verdict(
        &check(&mut mcp, json!({})),
        "unknown",
        "no request reached app/api/reset/route.js",
    );
    assert!(!world.read("requests.log").contains("reset"));
    assert_eq!(check(&mut mcp, json!({ "path": "/api/reset" }))["verdict"], "ok");

    // Another client's request is as good, and an edit that was undone needs none.
    world.write("app/api/reset/route.js", "export function POST() {}");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "unknown");
    print(&mut mcp, "web", "POST /api/reset 200 in 5ms");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
    world.write("app/api/reset/route.js", "export function POST() {");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "unknown");
    world.write("app/api/reset/route.js", "export function POST() {}");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
}

#[test]
fn an_edited_page_behind_a_sign_in_is_unknown() {
    let world = World::new();
    world.write(".svelte-kit/types", "");
    world.write("routes", "/admin 302 /login");
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    world.write("src/routes/admin/+page.svelte", "");
    let unreached = "no request reached src/routes/admin/+page.svelte";
    assert_verdict(&check(&mut mcp, json!({})), "unknown", unreached);
}

#[test]
fn a_source_that_the_process_has_not_loaded_is_unknown_until_a_restart() {
    let world = World::new();
    world.write("app.py", "import cart\n");
    world.write("cart.py", "");
    let mut mcp = world.mcp();
    // The Python of macOS has this name.
    let command = "ln -sf \"$(command -v fixture)\" ../Python; ../Python http 127.0.0.1:0";
    let ensure = json!({ "name": "web", "command": command, "force": true });
    mcp.call("task_ensure", ensure.clone());

    world.write("cart.py", "def broken(:");
    assert_verdict(
        &check(&mut mcp, json!({})),
        "unknown",
        "cart.py changed, and no reload was seen",
    );
    mcp.call("task_ensure", ensure);
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");

    std::fs::remove_file(world.project.join("cart.py")).unwrap();
    let deleted = "cart.py was deleted, and no reload was seen";
    assert_verdict(&check(&mut mcp, json!({})), "unknown", deleted);
    world.write("cart.py", "def broken(:");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
}

#[test]
fn an_env_file_that_the_process_has_not_loaded_is_unknown() {
    let world = World::new();
    world.write(".gitignore", ".env*");
    world.write("settings", "MODE=good");
    world.write("tasks.toml", format!("[tasks.web]\ncommand = '{SERVER}'\nenv_file = 'settings'"));
    let check = || serde_json::from_str::<Value>(&world.cli(&["check", "--json"]).stdout).unwrap();
    for (file, evidence) in [("settings", "env file changed"), (".env.local", ".env.local changed")]
    {
        world.json(&["ensure", "web", "--force"]);
        assert_eq!(check()["verdict"], "ok");
        world.write(file, "MODE=bad");
        let checked = check();
        assert_eq!(checked["verdict"], "unknown", "{checked}");
        assert!(text(&checked["evidence"]).contains(evidence), "{checked}");
    }
}

#[test]
fn a_fault_with_no_place_is_put_at_the_one_file_that_changed_since_it_worked() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", SERVER);
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
    world.write("status", "500");
    assert_eq!(check(&mut mcp, json!({}))["problems"][0]["file"], "status");

    world.write("other.txt", "");
    let checked = check(&mut mcp, json!({}));
    assert_eq!(checked["problems"][0]["file"], Value::Null);
    assert_eq!(checked["hint"], "The last edit was of other.txt.");
}

#[test]
fn an_unknown_builder_that_fails_behind_its_last_build_is_broken() {
    let world = World::new();
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &format!("{SERVER} & cat"));
    world.write("src/post.txt", "{{");
    print(&mut mcp, "web", "<gen> regenerating src/post.txt\n<gen> Liquid Exception: tag is open");
    for _ in 0..2 {
        let checked = check(&mut mcp, json!({}));
        assert_eq!(messages(&checked), ["Exception: tag is open"]);
        assert_eq!(checked["problems"][0]["file"], "src/post.txt");
    }

    world.write("src/post.txt", "");
    print(&mut mcp, "web", "<gen> regenerating src/post.txt\n<gen> 1 written, 0 failed");
    print(&mut mcp, "web", "POST /form 400\nSyntaxError: the body is no JSON");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
}

/// A server whose program is called `node`, with `file` in its command line.
fn node(file: &str) -> String {
    format!(
        "ln -sf \"$(command -v fixture)\" ../node; sh -c 'cat; :' {file} <&0 & ../node http 127.0.0.1:0"
    )
}

#[test]
fn a_route_in_code_that_was_edited_needs_a_request_of_its_own() {
    let world = World::new();
    let app = |about: &str| format!("app.get('/', home);\napp.get('/about', {about});\n");
    world.write("app.js", app("about"));
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &node("app.js"));
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");

    world.write("app.js", app("abuot"));
    print(&mut mcp, "web", "Restarting 'app.js'");
    for arguments in [json!({}), json!({ "path": "/" })] {
        assert_verdict(
            &check(&mut mcp, arguments),
            "unknown",
            "no request reached /about, which uses app.js",
        );
    }
    assert_eq!(check(&mut mcp, json!({ "path": "/about" }))["verdict"], "ok");

    world.write("cart.js", "");
    print(&mut mcp, "web", "ReferenceError: db is not defined\n    at f (cart.js:1:1)");
    let logged = "after the edit, it logged cart.js:1:1: ReferenceError: db is not defined";
    assert_verdict(&check(&mut mcp, json!({})), "unknown", logged);
}

#[test]
fn a_template_that_only_a_route_in_code_uses_needs_a_request_of_that_route() {
    let world = World::new();
    world.write("app.js", "app.get('/', home);\napp.get('/cart', (q, a) => a.render('basket'));\n");
    let mut mcp = world.mcp();
    start(&mut mcp, "web", &node("app.js"));
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");

    world.write("views/basket.ejs", "<%= total");
    let unreached = "no request reached /cart, which uses views/basket.ejs";
    assert_verdict(&check(&mut mcp, json!({})), "unknown", unreached);
    assert_eq!(check(&mut mcp, json!({ "path": "/cart" }))["verdict"], "ok");
}

#[test]
fn a_rebuild_excuses_neither_an_env_file_nor_another_tasks_program() {
    let world = World::new();
    world.write("api.js", "");
    let mut mcp = world.mcp();
    start(&mut mcp, "api", &node("api.js"));
    start(&mut mcp, "css", ECHO);
    world.write("api.js", "oops(");
    print(&mut mcp, "css", "Rebuilding...\nDone in 5ms.");
    let stale = "api: api.js changed, and no reload was seen";
    assert_verdict(&check(&mut mcp, json!({})), "unknown", stale);

    world.write(".env", "A=1");
    print(&mut mcp, "api", "Rebuilding...\nDone in 5ms.");
    let checked = check(&mut mcp, json!({ "name": "api" }));
    assert_verdict(&checked, "unknown", ".env changed, and no reload was seen");
}

#[test]
fn ignore_pattern_drops_known_noise_and_nothing_else() {
    let world = World::new();
    let task = format!("command = '{ECHO}'\nignore_pattern = 'telemetry'\nok_pattern = 'idle'");
    world.write("tasks.toml", format!("[tasks.worker]\n{task}"));
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "worker" }));
    print(&mut mcp, "worker", "idle\nError: telemetry is off\n    at send (report.js:1:1)");
    assert_eq!(check(&mut mcp, json!({}))["verdict"], "ok");
    print(&mut mcp, "worker", "Error: the queue is gone");
    assert_eq!(messages(&check(&mut mcp, json!({}))), ["Error: the queue is gone"]);
}

#[test]
fn a_service_is_told_that_an_agent_reads_its_log_unless_the_user_says_otherwise() {
    let world = World::new();
    let mut mcp = world.mcp();
    for (name, pty, env, expected) in [
        ("plain", false, json!({}), "is taskward"),
        ("own", false, json!({ "AI_AGENT": "mine" }), "is mine"),
        ("terminal", true, json!({}), "is unset"),
    ] {
        let command = format!("echo is ${{AI_AGENT-unset}} >{name}; cat");
        mcp.call(
            "task_ensure",
            json!({ "name": name, "command": command, "env": env, "pty": pty }),
        );
        assert_eq!(world.await_line(name), expected);
    }
}
