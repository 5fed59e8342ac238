//! The tasks, and the random things that callers do to them.

use serde_json::{Value, json};

use super::dice::Dice;

const DECLARED: [&str; 3] = ["db", "migrate", "web"];
const SERVICES: [&str; 3] = ["a", "b", "purged"];
const JOBS: [&str; 2] = ["job", "purgedjob"];
pub const NAMES: [&str; 8] = ["db", "migrate", "web", "a", "b", "job", "purged", "purgedjob"];
/// A worker's third line.
pub const READY: &str = " 3$";

/// One call of a tool, or of the command that matches it.
#[derive(Debug)]
pub struct Call {
    pub verb: &'static str,
    pub arguments: Value,
}

pub enum Step {
    Call(Call),
    Edit { path: &'static str, content: String },
}

impl Step {
    pub fn random(dice: &mut Dice) -> Self {
        let name = dice.pick(&NAMES);
        let (verb, arguments) = match dice.below(100) {
            0..42 => return Self::Call(Call::start(name, dice)),
            42..62 => ("stop", json!({ "name": name, "purge": is_purged(name) && dice.one_in(2) })),
            62..65 => ("stop", json!({ "name": name, "signal": "KILL" })),
            65 => ("stop", json!({ "all": true })),
            66..74 => ("input", json!({ "name": name, "input": "more", "wait_secs": 0.05 })),
            74..80 => ("wait", json!({ "name": name, "wait_secs": 0.2 })),
            80..84 => ("status", json!({ "name": name })),
            84..87 => ("logs", json!({ "name": name })),
            87..90 => ("list", json!({})),
            90..92 => return Self::Edit { path: "watched", content: dice.below(99).to_string() },
            92 => return Self::Edit { path: "tasks.toml", content: "[tasks.half".into() },
            _ => return Self::Edit { path: "tasks.toml", content: task_file(dice) },
        };
        Self::Call(Call { verb, arguments })
    }
}

impl Call {
    /// An ensure, a restart or a run, whichever suits the name.
    pub fn start(name: &str, dice: &mut Dice) -> Self {
        let mut arguments = json!({ "name": name, "wait_secs": dice.pick(&[0, 2]) });
        if !DECLARED.contains(&name) {
            arguments["env"] = json!({ "CHAOS_TASK": name });
        }
        if JOBS.contains(&name) {
            arguments["command"] = job(dice).into();
            arguments["pty"] = dice.one_in(5).into();
            return Self { verb: "run", arguments };
        }
        if SERVICES.contains(&name) {
            let behaviour = dice.pick(&["plain", "tree", "tree", "slow-to-stop"]);
            let command = if dice.one_in(5) { job(dice) } else { worker(behaviour) };
            arguments["command"] = command.into();
            arguments["ready_log"] = READY.into();
            arguments["restart"] = dice.pick(&["never", "on_failure"]).into();
        }
        arguments["force"] = dice.one_in(3).into();
        Self { verb: "ensure", arguments }
    }

    pub fn name(&self) -> Option<&str> {
        self.arguments["name"].as_str()
    }

    pub fn words(&self) -> Vec<String> {
        let mut words = vec!["--json".to_owned(), self.verb.to_owned()];
        for (key, value) in self.arguments.as_object().unwrap() {
            let flag = format!("--{}", key.replace('_', "-"));
            words.extend(match (key.as_str(), value) {
                ("command", _) | (_, Value::Bool(false)) => None,
                ("name", Value::String(name)) if self.verb != "run" => Some(name.clone()),
                ("input", Value::String(text)) => Some(text.clone()),
                ("env", _) => Some(format!("--env=CHAOS_TASK={}", self.name().unwrap())),
                (_, Value::Bool(true)) => Some(flag),
                (_, Value::String(text)) => Some(format!("{flag}={text}")),
                (_, number) => Some(format!("{flag}={number}")),
            });
        }
        let command = self.arguments["command"].as_str();
        words.extend(command.into_iter().flat_map(|command| ["--".into(), command.into()]));
        words
    }
}

/// Only these ever have their history and their logs removed.
pub fn is_purged(name: &str) -> bool {
    name.starts_with("purged")
}

/// Now and then without `web`.
pub fn task_file(dice: &mut Dice) -> String {
    let entry = |name: &str, command: String, version: u64, rest: &str| {
        let env = format!("{{ CHAOS_TASK = '{name}', VERSION = '{version}' }}");
        format!("[tasks.{name}]\ncommand = '{command}'\nenv = {env}\nstop_timeout = 0.2\n{rest}\n")
    };
    let db = worker(dice.pick(&["tree", "tree", "deaf"]));
    let web = "port = 'auto'\ndepends_on = ['db', 'migrate']\nwatch = ['watched']";
    let entries = [
        entry("db", db, dice.below(2), &format!("ready_log = '{READY}'\nrestart = 'always'")),
        entry("migrate", worker("job 0 5 0"), 0, "kind = 'job'\ndepends_on = ['db']"),
        entry("web", worker("listener"), dice.below(2), web),
    ];
    entries[..if dice.one_in(10) { 2 } else { 3 }].concat()
}

fn job(dice: &mut Dice) -> String {
    let (nap, lines) = (dice.pick(&["0", "0.02", "0.1"]), dice.pick(&[1, 20, 300]));
    worker(&format!("job {nap} {lines} {}", dice.pick(&[0, 3, 77])))
}

pub fn worker(behaviour: &str) -> String {
    format!("exec bash worker.sh {behaviour}")
}
