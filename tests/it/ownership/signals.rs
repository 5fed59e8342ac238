//! A stop's signal reaches each process once, from the top.

use serde_json::Value;

use crate::support::World;

/// Notes each signal. After the first it cleans up for a moment, and prints while it does.
const SERVER: &str = r#"
    $| = 1;
    sub note { open my $file, ">>", "notes"; print $file "$_[0]\n" }
    $SIG{TERM} = $SIG{INT} = sub { note "signal"; $asked = 1; $SIG{TERM} = "DEFAULT" if @ARGV };
    print "up\n";
    sleep 600 until $asked;
    select undef, undef, undef, 0.05 for 1 .. 10;
    print "bye\n";
    note "clean""#;
/// `wait` passes the signal on and waits, `leave` passes it on and exits, and `deaf` does neither.
const WRAPPER: &str = r#"
    $manner = shift;
    $SIG{TERM} = sub {
        return if $manner eq "deaf";
        select undef, undef, undef, 0.1;
        kill "TERM", $child;
        exit if $manner eq "leave";
    };
    $child = fork or exec @ARGV;
    1 until waitpid($child, 0) == $child"#;

/// Stops `command`, and gives the answer and what the server noted. With the default of these
/// tests, half of `stop_timeout` is beyond a test's patience.
fn stop(command: &str, keys: &str) -> (Value, String) {
    let world = World::new();
    world.write("server", SERVER);
    world.write("wrapper", WRAPPER);
    let keys = if keys.contains("stop_timeout") {
        keys.into()
    } else {
        format!("{keys}\nstop_timeout = 600")
    };
    world.write(
        "tasks.toml",
        format!("[tasks.t]\ncommand = {command:?}\nready_log = '^up'\n{keys}"),
    );
    let mut mcp = world.mcp();
    let name = serde_json::json!({ "name": "t" });
    assert_eq!(mcp.call("task_ensure", name.clone())["task"]["state"], "ready");
    (mcp.call("task_stop", name), world.read("notes"))
}

#[track_caller]
fn assert_signalled_once(command: &str, keys: &str) {
    let (stopped, notes) = stop(command, keys);
    assert_eq!((&*notes, stopped.get("forced")), ("signal\nclean\n", None), "{command}");
}

#[test]
fn a_server_behind_wrappers_and_shells_is_signalled_once() {
    for command in [
        "perl wrapper wait perl server",
        "perl wrapper wait perl wrapper wait perl server",
        "perl wrapper wait sh -c 'perl server; true'",
        "sh -c \"bash -c 'perl server; true'; true\"; true",
        "perl -e 'system qw(perl server)'",
    ] {
        assert_signalled_once(command, "");
    }
}

#[test]
fn a_shell_that_outlasts_the_signal_does_not_hold_up_its_child() {
    assert_signalled_once("trap 'echo later' TERM; perl server; true", "");
    assert_signalled_once("trap 'wait; exit' TERM; perl server & wait", "");
    assert_signalled_once("bash -c 'perl server; true'; true", "stop_signal = 'INT'");
}

#[test]
fn a_server_that_shows_that_it_has_had_the_signal_gets_no_second() {
    assert_signalled_once("perl wrapper leave perl server", "");
    assert_signalled_once("perl wrapper leave perl server once", "");
    assert_signalled_once("trap 'kill $!; wait' TERM; perl server & wait", "");
    assert_signalled_once("trap 'kill $(jobs -p)' EXIT; perl server & wait", "");
}

#[test]
fn the_end_of_a_pipeline_stays_until_the_server_has_said_all() {
    assert_signalled_once("perl server | cat | cat", "");
    assert_signalled_once("exec > >(cat); perl server; true", "");
    assert_signalled_once("exec perl server < <(sleep 600)", "");
}

#[test]
fn a_master_may_let_its_worker_finish() {
    let worker = "echo up; until [ -e asked ]; do sleep 0.02; done; sleep 0.3 && echo done > notes";
    let master = r#"$SIG{TERM} = sub { open F, ">asked" }; system "sh", "-c", $ARGV[0]"#;
    assert_eq!(stop(&format!("perl -e '{master}' '{worker}'"), "").1, "done\n");
}

#[test]
fn what_has_had_no_signal_by_half_time_gets_it_then() {
    assert_signalled_once("perl wrapper deaf perl server", "stop_timeout = 6");
}

#[test]
fn a_command_of_a_clean_up_is_not_cut_short_at_half_time() {
    let command = "trap 'sleep 3.2 && echo done > notes; exit' TERM; echo up; read never";
    assert_eq!(stop(command, "stop_timeout = 6").1, "done\n");
}
