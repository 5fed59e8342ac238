//! Help, completions, colours and exit statuses.

use super::{running::Running, succeed};
use crate::support::World;

#[test]
fn the_help_lists_every_command_of_the_manual() {
    let world = World::new();
    let help = succeed(&world, &["--help"]);
    let commands = help.split_once("Options:").unwrap().0.lines();
    let commands: Vec<_> =
        commands.filter_map(|it| it.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.len() >= 25, "{help}");
    for command in commands {
        assert!(succeed(&world, &[command, "--help"]).contains(&format!("taskward {command}")));
        let manual = include_str!("../../../docs/command-line.md");
        assert!(manual.contains(&format!("`{command}")), "the manual lacks {command}");
    }
}

#[test]
fn bash_completes_commands_and_task_names() {
    let world = World::new();
    world.write("tasks.toml", "[tasks]\n'web:dev' = 'true'\n'web:docs' = 'true'");
    succeed(&world, &["run", "--name", "my job", "--wait-secs", "60", "--", "true"]);
    let mut bash = Running::on_terminal_with(&world, |command| command.args(["bash", "--norc"]));
    bash.send("source <(taskward completions bash); echo $((6 * 7))\r").expect("42");
    bash.send("taskward stat\tm\t--json\r").expect(r#""name":"my job""#);
    bash.send("taskward status w\to\t--json\r").expect(r#""name":"web:docs""#);
    bash.send("taskward status web:de\t--json\r").expect(r#""name":"web:dev""#);
}

#[test]
fn colour_needs_a_terminal_and_obeys_no_color() {
    let world = World::new();
    succeed(
        &world,
        &["run", "--name", "job", "--wait-secs", "60", "--", r"printf '\033[31mred\n'"],
    );
    for arguments in [
        &["list"][..],
        &["status", "job"],
        &["logs"],
        &["doctor"],
        &["--help"],
        &["stop", "nobody"],
    ] {
        assert!(Running::on_terminal(&world, arguments).finish().1.contains('\x1b'));
        assert!(!Running::piped(&world, arguments).finish().1.contains('\x1b'));
        let mut plain = Running::on_terminal_with(&world, |command| {
            command
                .envs([("NO_COLOR", "1"), ("CLICOLOR_FORCE", "1")])
                .arg("taskward")
                .args(arguments)
        });
        assert!(!plain.finish().1.contains('\x1b'), "{arguments:?}");
    }
}

#[test]
fn the_list_fits_the_terminal() {
    let world = World::new();
    world.write("tasks.toml", format!("[tasks]\n{} = 'echo {}'", "n".repeat(40), "x".repeat(50)));
    let shown = Running::on_terminal(&world, &["list"]).finish().1;
    assert_eq!(shown.lines().map(console::measure_text_width).max(), Some(100), "{shown}");
    assert!(succeed(&world, &["list"]).contains(&"x".repeat(50)));
}

#[test]
fn a_spinner_says_what_is_awaited() {
    let world = World::new();
    world.write("tasks.toml", "[tasks.slow]\ncommand = 'sleep 600'\nready_log = 'never'");
    for arguments in [&["ensure", "slow"][..], &["up", "-d"]] {
        Running::on_terminal(&world, arguments).expect("slow: waiting for");
    }
}

#[test]
fn exit_statuses_follow_the_contract() {
    let world = World::new();
    let steps: [(&[&str], i32); 9] = [
        (&["ensure", "bad", "--", "exit 3"], 1),
        (&["wait", "bad"], 3),
        (&["run", "--name", "long", "--wait-secs", "0", "--", "sleep 600"], 0),
        (&["wait", "long", "--wait-secs", "0.1"], 124),
        (&["stop", "long"], 0),
        (&["wait", "long"], 143),
        (&["status", "nobody"], 2),
        (&["run"], 2),
        (&["nonsense"], 2),
    ];
    for (arguments, code) in steps {
        assert_eq!(world.cli(arguments).code, code, "{arguments:?}");
    }
}
