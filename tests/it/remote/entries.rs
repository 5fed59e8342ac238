//! One-off commands and the task file's ports, for entries on a host.

use super::Pair;
use crate::support::text;

const FAR: &str = r#"
env_file = { path = "missing", required = false }
[tasks.db]
host = "box"
command = "fixture http 127.0.0.1:${PORT:-0}"
port = "auto"
[tasks.test]
host = "box"
kind = "job"
command = "echo $DB"
env = { DB = "${TASK_DB_PORT}" }
"#;

#[test]
fn a_job_runs_on_its_entrys_host_with_the_ports_there() {
    let Pair { here, there, .. } = &Pair::new();
    here.write("tasks.toml", FAR);
    let ran = here.json(&["run", "test", "--", "more"]);
    here.json(&["ensure", "db"]);
    let port = there.json(&["status", "db"])["task"]["ports"][0].to_string();
    assert_eq!(
        (text(&ran["output"]), text(&ran["task"]["host"])),
        (&*format!("{port} more"), "box")
    );
    let ran = here.json(&["run", "--env-of", "db", "--wait-secs", "30", "--", "echo $PORT"]);
    assert_eq!((text(&ran["output"]), text(&ran["task"]["host"])), (&*port, "box"));
    assert!(here.cli(&["exec", "db", "--", "true"]).stderr.contains("only on this machine"));

    here.write("tasks.toml", FAR.replace("DB_PORT", "BD_PORT"));
    assert_eq!(here.json(&["run", "test"])["error"]["code"], "config_error");
}
