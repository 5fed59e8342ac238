//! What `--help` says beyond the flags: the commands by purpose, and examples.

use clap::{Command, CommandFactory, builder::Styles};

use super::arguments::Arguments;

/// Each heading stands above the command that it names, in the order of their declaration.
const HEADINGS: [(&str, &str); 5] = [
    ("up", "Start and stop"),
    ("list", "Look and wait"),
    ("input", "Talk to a task"),
    ("init", "Set up"),
    ("mcp", "Serve agents"),
];

const OVERVIEW: &str = "\
  taskward ensure web -- npm run dev    start a server unless it runs, and print its URL
  taskward init && taskward up          draft a tasks.toml, and start all that it declares
  taskward setup claude --hooks         give the same tasks to a coding agent";

const EXAMPLES: &[(&str, &[&str])] = &[
    ("up", &["up", "up --tui", "up -d web"]),
    ("down", &["down --purge"]),
    (
        "ensure",
        &["ensure web -- npm run dev", "ensure api --port 0 -- 'uvicorn app:api --port $PORT'"],
    ),
    (
        "run",
        &[
            "run --name tests -- cargo test",
            "run --pty --name repl -- python3",
            "run test -- -k login",
        ],
    ),
    ("exec", &["exec db -- 'psql -h localhost -p $PORT'", "exec api -- pytest -k login"]),
    ("env", &["env api", "env api --json"]),
    ("start", &["start", "start api worker"]),
    ("stop", &["stop web api", "stop db --signal INT"]),
    ("restart", &["restart api worker", "restart api --no-deps"]),
    ("resume", &["resume", "resume --project ~/shop"]),
    ("list", &["list --all"]),
    ("status", &["status web --json"]),
    (
        "logs",
        &[
            "logs -f",
            "logs api -n 5000 --grep '(?i)error' --context 2",
            "logs web --previous",
            "logs --since 10m",
        ],
    ),
    ("wait", &["wait tests && git push", "wait web --pattern 'compiled' --wait-secs 60"]),
    ("input", &["input repl 'print(6 * 7)'", "input repl --signal INT"]),
    ("attach", &["attach repl", "attach repl --detach-key q"]),
    ("proxy", &["proxy start", "proxy start --port 9000", "proxy status"]),
    ("validate", &["validate --config ci/tasks.toml --strict"]),
    ("schema", &["schema > tasks.schema.json"]),
    (
        "setup",
        &[
            "setup",
            "setup claude --hooks",
            "setup cursor --user --dry-run",
            "setup gemini --remove",
        ],
    ),
    (
        "completions",
        &["completions bash > taskward.bash && source taskward.bash", "completions fish | source"],
    ),
];

const EXIT_STATUS: &str = "\
  0 good, 1 a task failed or is broken, 2 bad usage or configuration, 124 a wait ran out,
  255 a host cannot be reached";

/// The whole command line, with its help.
pub fn command() -> Command {
    let command = Arguments::command().mut_subcommands(with_examples);
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{}\n{}\n\n{}\n\n{}",
        commands_by_purpose(&command),
        section("Options", "{options}"),
        section("Examples", &format!("  {OVERVIEW}")),
        section("Exit status", &format!("  {EXIT_STATUS}")),
    );
    command.help_template(template)
}

fn with_examples(command: Command) -> Command {
    let Some((_, examples)) = EXAMPLES.iter().find(|(name, _)| *name == command.get_name()) else {
        return command;
    };
    let lines: Vec<_> = examples.iter().map(|line| format!("  taskward {line}")).collect();
    command.after_help(section("Examples", &lines.join("\n")))
}

fn commands_by_purpose(root: &Command) -> String {
    let literal = *Styles::default().get_literal();
    let line = |command: &Command| {
        let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
        let heading = HEADINGS.iter().find(|(first, _)| *first == name);
        let heading = heading.map(|(_, title)| format!("\n{}", section(title, "")));
        format!("{}  {literal}{name:12}{literal:#} {about}\n", heading.unwrap_or_default())
    };
    root.get_subcommands().filter(|command| !command.is_hide_set()).map(line).collect()
}

fn section(title: &str, body: &str) -> String {
    let header = *Styles::default().get_header();
    format!("{header}{title}:{header:#}\n{body}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_is_a_valid_command() {
        command().debug_assert();
        for example in EXAMPLES.iter().flat_map(|(_, examples)| *examples) {
            let words = shlex::split(&format!("taskward {example}")).unwrap();
            let ours = words.iter().take_while(|word| !matches!(word.as_str(), ">" | "&&" | "|"));
            assert!(command().try_get_matches_from(ours).is_ok(), "{example}");
        }
    }
}
