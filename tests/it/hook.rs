//! `taskward hook`, fed the events that Claude Code, Codex and Gemini CLI send.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::{
    jobs::{await_end, gate, in_thread, release, start_gated},
    support::{Mcp, World, eventually, is_alive, kill, parent_of, pid},
};

const REMINDER: &str =
    "Read the output with task_logs; an exit is not proof that the work is right.";

/// Starts a hook outside the project, and leaves its input open.
pub fn spawn(world: &World, arguments: &[&str]) -> Child {
    let mut command = world.command(&[&["hook"], arguments].concat());
    command.current_dir(&world.root).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.stderr(Stdio::null()).spawn().unwrap()
}

fn begin(world: &World, arguments: &[&str], session: &str, mut event: Value) -> Child {
    (event["session_id"], event["cwd"]) = (session.into(), json!(world.project));
    let hook = spawn(world, arguments);
    hook.stdin.as_ref().unwrap().write_all(event.to_string().as_bytes()).unwrap();
    hook
}

/// What the hook printed, or null. It must exit with 0, and without its input being closed.
#[track_caller]
pub fn finish(mut hook: Child) -> Value {
    let _input = hook.stdin.take();
    let output = hook.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    if output.stdout.is_empty() {
        Value::Null
    } else {
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

fn event(name: &str) -> Value {
    json!({ "hook_event_name": name })
}

/// The context that the hook adds for `event`, which must be all that it does.
#[track_caller]
fn context(world: &World, session: &str, event: Value) -> String {
    let answer = finish(begin(world, &[], session, event.clone()));
    let Some(said) = answer["hookSpecificOutput"]["additionalContext"].as_str() else {
        assert_eq!(answer, Value::Null);
        return String::new();
    };
    let output = json!({ "hookEventName": event["hook_event_name"], "additionalContext": said });
    assert_eq!(answer, json!({ "hookSpecificOutput": output }));
    said.into()
}

#[track_caller]
fn stop(world: &World, session: &str) -> Value {
    finish(begin(world, &[], session, event("Stop")))
}

fn news(ends: &str) -> String {
    format!("taskward: {ends}. {REMINDER}")
}

fn hold(ends: &str) -> Value {
    json!({ "decision": "block", "reason": news(ends) })
}

fn project_state(world: &World) -> PathBuf {
    fs::read_dir(world.state().join("projects")).unwrap().next().unwrap().unwrap().path()
}

#[test]
fn with_nothing_to_say_it_prints_and_writes_nothing() {
    let world = World::new();
    for name in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "Novel"] {
        assert_eq!(finish(begin(&world, &["--wait", "3600"], "ann", event(name))), Value::Null);
    }
    assert!(!world.state().exists());
}

#[test]
fn a_start_lists_what_is_running_each_time() {
    let world = World::new();
    let mut mcp = in_thread(world.mcp(), "bo");
    mcp.call("task_ensure", json!({ "name": "web", "command": "fixture http 127.0.0.1:0" }));
    start_gated(&mut mcp, "theirs", "true");
    start_gated(&mut in_thread(mcp, "ann"), "build", "true");
    for source in ["startup", "compact"] {
        assert_eq!(
            context(&world, "ann", json!({ "hook_event_name": "SessionStart", "source": source })),
            "taskward: Already started here: build is running; theirs is running (another \
             conversation's job); web is ready. task_list has the details."
        );
    }
}

#[test]
fn an_end_is_news_once_to_each_session_at_any_event() {
    let world = World::new();
    start_gated(&mut world.mcp(), "job", "echo words of the task; exit 2");
    release(&world, "job");
    for name in ["SessionStart", "UserPromptSubmit", "BeforeAgent", "PostToolUse", "AfterTool"] {
        assert_eq!(context(&world, name, event(name)), news("job failed with exit code 2"));
        assert_eq!(context(&world, name, event(name)), "");
    }
}

#[test]
fn hooks_at_the_same_moment_say_it_once_and_a_subagent_does_not_use_it_up() {
    let world = World::new();
    start_gated(&mut world.mcp(), "job", "true");
    release(&world, "job");
    let of_subagent = json!({ "hook_event_name": "PostToolUse", "agent_id": "helper" });
    assert_eq!(context(&world, "ann", of_subagent), "");
    for name in ["PostToolUse", "Stop"] {
        let hooks: Vec<_> = (0..12).map(|_| begin(&world, &[], "ann", event(name))).collect();
        assert_eq!(hooks.into_iter().map(finish).filter(|it| !it.is_null()).count(), 1, "{name}");
    }
}

#[test]
fn what_a_result_has_just_said_is_not_repeated() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_gated(&mut mcp, "job", "true");
    release(&world, "job");
    let response = mcp.result("task_list", json!({}))["content"].take();
    let event = json!({
        "hook_event_name": "PostToolUse", "tool_name": "mcp__tw__task_list", "tool_response": response,
    });
    assert_eq!(context(&world, "ann", event), "");
}

#[test]
fn a_stop_is_held_once_for_each_end() {
    let world = World::new();
    let mut mcp = in_thread(world.mcp(), "ann");
    start_gated(&mut mcp, "first", "true");
    let lost = start_gated(&mut mcp, "second", "true");
    assert_eq!(stop(&world, "ann"), Value::Null);
    release(&world, "first");
    assert_eq!(stop(&world, "ann"), hold("first completed with exit code 0"));
    assert_eq!(context(&world, "ann", event("PostToolUse")), "");
    assert_eq!(stop(&world, "ann"), Value::Null);

    kill(parent_of(pid(&lost)));
    let again = json!({ "hook_event_name": "AfterAgent", "stop_hook_active": true });
    assert_eq!(finish(begin(&world, &[], "ann", again)), hold("second was lost"));
    assert_eq!(stop(&world, "ann"), Value::Null);
}

#[test]
fn only_reading_the_output_after_the_end_observes_it() {
    let world = World::new();
    let mut mcp = world.mcp();
    for (tool, observes) in
        [("task_logs", true), ("task_wait", true), ("task_status", false), ("task_list", false)]
    {
        start_gated(&mut mcp, tool, "echo done");
        mcp.call("task_logs", json!({ "name": tool }));
        mcp.call("task_wait", json!({ "name": tool, "wait_secs": 0 }));
        release(&world, tool);
        mcp.call(tool, if tool == "task_list" { json!({}) } else { json!({ "name": tool }) });
        assert_eq!(stop(&world, "ann").is_null(), observes, "{tool}");
    }
    mcp.call("task_run", json!({ "command": "exit 1", "wait_secs": 60 }));
    start_gated(&mut mcp, "matched", "echo done");
    release(&world, "matched");
    mcp.call("task_wait", json!({ "name": "matched", "pattern": "done" }));
    assert_eq!(stop(&world, "ann"), Value::Null);
}

#[test]
fn services_stops_purges_old_ends_and_notes_hold_nobody() {
    let world = World::new();
    let mut mcp = world.mcp();
    start_gated(&mut mcp, "old", "true");
    release(&world, "old");
    let journal = project_state(&world).join("events");
    let mut old: Value = serde_json::from_slice(&fs::read(&journal).unwrap()).unwrap();
    old["at"] = "2020-01-01T00:00:00Z".into();
    fs::write(&journal, format!("{old}\n")).unwrap();

    start_gated(&mut mcp, "stopped", "true");
    mcp.call("task_stop", json!({ "name": "stopped" }));
    start_gated(&mut mcp, "purged", "true");
    release(&world, "purged");
    mcp.call("task_stop", json!({ "name": "purged", "purge": true }));
    mcp.call("task_run", json!({ "name": "purged", "command": "sleep 600", "wait_secs": 0 }));
    world.write(
        "tasks.toml",
        format!("[tasks.web]\ncommand='{}; exit 1'\non_exit='false'", gate("web")),
    );
    let web = mcp.call("task_ensure", json!({ "name": "web", "wait_secs": 0 }));
    let keeper = parent_of(pid(&web));
    release(&world, "web");
    eventually("its on_exit has failed", || !is_alive(keeper));

    assert_eq!(stop(&world, "ann"), Value::Null);
    assert_eq!(context(&world, "ann", event("PostToolUse")), news("web failed with exit code 1"));
}

#[test]
fn two_conversations_do_not_answer_for_each_other() {
    let world = World::new();
    let mut ann = in_thread(world.mcp(), "ann");
    let mut command = world.command(&["mcp"]);
    command.env("CLAUDE_CODE_SESSION_ID", "bo");
    let mut bo = Mcp::start(command);
    start_gated(&mut ann, "of-ann", "exit 1");
    start_gated(&mut bo, "of-bo", "exit 2");
    assert_eq!(finish(begin(&world, &["--wait", "3600"], "cy", event("Stop"))), Value::Null);
    release(&world, "of-ann");
    release(&world, "of-bo");
    bo.call("task_logs", json!({ "name": "of-ann" }));
    assert_eq!(context(&world, "cy", event("PostToolUse")), "");
    assert_eq!(stop(&world, "cy"), Value::Null);
    assert_eq!(stop(&world, "bo"), hold("of-bo failed with exit code 2"));
    assert_eq!(stop(&world, "ann"), hold("of-ann failed with exit code 1"));
}

#[test]
fn a_job_of_nobody_holds_the_first_to_stop() {
    let world = World::new();
    start_gated(&mut world.mcp(), "job", "true");
    release(&world, "job");
    assert_eq!(stop(&world, "ann"), hold("job completed with exit code 0"));
    assert_eq!(stop(&world, "bo"), Value::Null);
}

#[test]
fn a_tool_event_claims_the_job_that_its_call_started() {
    let world = World::new();
    let mut command = world.command(&["mcp"]);
    command.env("CLAUDE_CODE_SESSION_ID", "stale");
    let mut claude = Mcp::start(command);
    claude.meta["claudecode/toolUseId"] = "toolu_1".into();
    start_gated(&mut claude, "by-id", "true");
    let by_id = json!({
        "hook_event_name": "PostToolUse", "tool_name": "mcp__tw__task_run", "tool_use_id": "toolu_1",
    });
    assert_eq!(context(&world, "ann", by_id), "");

    // Cy's call finds the job running, and so does not take it from Bo.
    let results = [(); 2].map(|()| start_gated(&mut world.mcp(), "by-name", "true"));
    for (session, result) in ["bo", "cy"].into_iter().zip(results).rev() {
        let response = json!({ "llmContent": [{ "text": result.to_string() }] });
        let event = json!({
            "hook_event_name": "AfterTool", "tool_name": "mcp_tw_task_run", "tool_response": response,
        });
        assert_eq!(context(&world, session, event), "");
    }
    release(&world, "by-id");
    release(&world, "by-name");
    assert_eq!([stop(&world, "stale"), stop(&world, "cy")], [Value::Null, Value::Null]);
    assert_eq!(stop(&world, "ann"), hold("by-id completed with exit code 0"));
    assert_eq!(stop(&world, "bo"), hold("by-name completed with exit code 0"));
}

#[test]
fn with_wait_a_stop_waits_for_jobs_that_can_end() {
    let world = World::new();
    let mut mcp = world.mcp();
    mcp.call("task_ensure", json!({ "name": "web", "command": "sleep 600", "wait_secs": 0 }));
    mcp.call("task_run", json!({ "command": "printf '> '; read", "pty": true, "wait_secs": 60 }));
    start_gated(&mut mcp, "job", "sleep 0.5; exit 9");
    assert_eq!(finish(begin(&world, &["--wait", "0.1"], "ann", event("Stop"))), Value::Null);
    assert_eq!(
        finish(begin(&world, &["--wait", "3600"], "ann", event("PostToolUse"))),
        Value::Null
    );
    let hook = begin(&world, &["--wait", "3600"], "ann", event("Stop"));
    world.write("job.go", "");
    assert_eq!(finish(hook), hold("job failed with exit code 9"));
}

#[test]
fn a_job_in_another_project_holds_the_agent_that_started_it() {
    let world = World::new();
    let other = world.other_project("other");
    let arguments = json!({ "name": "far", "command": gate("far"), "cwd": other, "wait_secs": 0 });
    world.mcp().call("task_run", arguments);
    assert!(context(&world, "ann", event("SessionStart")).contains("far is running"));
    world.write(other.join("far.go"), "");
    await_end(&world, "far");
    assert_eq!(stop(&world, "ann"), hold("far completed with exit code 0"));
}

#[test]
fn shell_habits_get_advice_and_no_decision() {
    let world = World::new();
    for (name, tool, input, advice) in [
        ("PreToolUse", "Bash", json!({ "command": "npm run dev &" }), "task_ensure"),
        (
            "PostToolUse",
            "Bash",
            json!({ "command": "vite", "run_in_background": true }),
            "task_ensure",
        ),
        ("PostToolUse", "shell", json!({ "command": ["bash", "-lc", "pkill vite"] }), "task_stop"),
        ("BeforeTool", "run_shell_command", json!({ "command": "killall node" }), "task_stop"),
        ("AfterTool", "run_shell_command", json!({ "command": "echo pkill" }), ""),
        ("PostToolUse", "mcp__tw__task_ensure", json!({ "command": "npm run dev & wait" }), ""),
    ] {
        let event = json!({ "hook_event_name": name, "tool_name": tool, "tool_input": input });
        let said = context(&world, "ann", event);
        assert!(said.contains(advice) && said.is_empty() == advice.is_empty(), "{input}: {said}");
    }
}

#[test]
fn bad_silent_or_endless_input_and_bad_flags_end_in_0() {
    let world = World::new();
    let nowhere = br#"{"hook_event_name":"Stop","cwd":"/no/such/folder"}"#;
    let inputs: [&[u8]; 7] =
        [b"", b"{", b"[]", b"\xff\0", &[b'['; 5000], br#"{"hook_event_name":7}"#, nowhere];
    let hooks = inputs.map(|input| {
        let hook = spawn(&world, &[]);
        hook.stdin.as_ref().unwrap().write_all(input).unwrap();
        hook
    });
    assert_eq!(hooks.map(finish), [const { Value::Null }; 7]);

    let mut endless = spawn(&world, &[]);
    while endless.stdin.as_mut().unwrap().write_all(&[b' '; 4096]).is_ok() {}
    assert_eq!(finish(endless), Value::Null);

    for flags in [&["--wait"][..], &["--wait", "-1"], &["--wait=soon"], &["--novel", "x"]] {
        start_gated(&mut world.mcp(), "job", "true");
        release(&world, "job");
        fs::remove_file(world.project.join("job.go")).unwrap();
        assert_eq!(finish(begin(&world, flags, "ann", event("Stop")))["decision"], "block");
    }
}

#[test]
fn a_hold_that_cannot_be_remembered_is_not_made() {
    let world = World::new();
    start_gated(&mut world.mcp(), "job", "true");
    release(&world, "job");
    // A file in the folder's place stops even root.
    let marks = world.write(project_state(&world).join("marks"), "");
    assert_eq!(stop(&world, "ann"), Value::Null);
    fs::remove_file(marks).unwrap();

    let format = world.write(world.state().join("format"), "corrupt");
    assert_eq!(stop(&world, "ann"), Value::Null);
    fs::remove_file(format).unwrap();
    world.settings("not = [toml");
    assert_eq!(stop(&world, "ann"), hold("job completed with exit code 0"));
}
