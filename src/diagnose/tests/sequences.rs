//! Made-up output, for what the captures do not show: harmless lines that look like errors, and the
//! order of events.

use regex::Regex;

use super::*;

const TYPE_ERROR: &str = "a.ts(1,7): error TS2322: Wrong.";
const TYPE_ERROR_STANDS: &str = "broken\n    a.ts:1:7: TS2322: Wrong.";

fn verdict(lines: &[&str]) -> String {
    render(&judge(&lines.join("\n")))
}

#[test]
fn a_shell_is_not_the_place_of_its_commands_error() {
    let of_command = verdict(&["/usr/bin/bash: line 1: vite: command not found"]);
    assert!(of_command.contains("vite: command not found") && !of_command.contains("bash"));
    let of_script = verdict(&["dev.sh: line 4: vite: command not found"]);
    assert!(of_script.contains("dev.sh:4: vite: command not found"), "{of_script}");
}

#[test]
fn lookalikes_are_not_problems() {
    let lookalikes = [
        "0 errors",
        "Found 0 errors.",
        "0 errors, 2 warnings",
        "Errors: 0",
        "errors: 0, failed: 0",
        "error: none",
        "Error: null",
        "ERROR 0",
        "GET /error 200",
        "GET /api/errors/500 404 3ms",
        "127.0.0.1 - - [25/Dec/2026 04:12:56] \"GET /TypeError: HTTP/1.1\" 200 500",
        "warning: this will become an error: see the manual",
        "WARN retrying after Error: timeout",
        "(node:12) [DEP0040] DeprecationWarning: The `punycode` module is deprecated.",
        "npm warn deprecated error-ex@1.0.0",
        "src/error.ts",
        "error.log",
        "ERROR.md",
        "dist/assets/ErrorBoundary-a1.js  0.66 kB",
        "   Compiling thiserror v2.0.0",
        "gcc -Werror -c error.c",
        "test parse::error::fails ... ok",
        "tests/test_error.py::test_failed PASSED",
        "  ✓ throws TypeError: when empty",
        "  ✓ survives EADDRINUSE",
        "Registered the error handler",
        "LOG_LEVEL=error",
        "ERROR_REPORTING=on",
        "INFO starting with --log-level=error",
        "{\"level\":\"info\",\"error\":null}",
        "  12 |   throw new Error('x');",
        "  error: false,",
    ];
    let broken: Vec<_> =
        lookalikes.iter().filter(|line| verdict(&[line]).starts_with("broken")).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn lookalikes_are_not_successes() {
    for line in ["Failed listening on port 80", "Not compiled successfully", "GET /ok 404", "Done"]
    {
        assert_eq!(verdict(&[line]), "silent", "{line}");
    }
}

#[test]
fn an_unlisted_tools_error_is_a_problem() {
    for line in [
        "serve.py: error: unrecognized arguments: -x",
        "nginx: [emerg] unknown directive",
        "2026-12-25T04:13:10Z ERROR app::db: no connection",
        "time=04:13:10 level=error msg=down",
        "🚨 Build failed.",
    ] {
        assert!(verdict(&[line]).starts_with("broken"), "{line}");
    }
}

#[test]
fn an_end_or_a_start_after_an_error_is_no_success() {
    for ending in [
        "Done in 3.2s.",
        "Done in 30ms.\nDone in 3.2s.",
        "[watch] build finished",
        "Listening on port 3000",
        "GET / 200 3ms",
        "ok  \tapp\t0.006s",
    ] {
        assert_eq!(verdict(&[TYPE_ERROR, ending]), TYPE_ERROR_STANDS, "{ending}");
    }
}

#[test]
fn one_tools_success_leaves_anothers_error() {
    let types = format!("[types] {TYPE_ERROR}");
    assert_eq!(verdict(&[&types, "[web] Compiled successfully"]), TYPE_ERROR_STANDS);
    assert_eq!(verdict(&[TYPE_ERROR, "All checks passed!"]), TYPE_ERROR_STANDS);
    let watching = "Found 1 error. Watching for file changes.";
    assert_eq!(verdict(&[TYPE_ERROR, watching, "Compiled successfully"]), TYPE_ERROR_STANDS);
}

#[test]
fn a_build_is_concluded_only_by_its_end_marker() {
    let lines = [
        "Found 0 errors. Watching for file changes.",
        "File change detected. Starting incremental compilation...",
        TYPE_ERROR,
        "Found 1 error. Watching for file changes.",
    ];
    let after = |count: usize| judge(&lines[..count].join("\n"));
    assert_eq!([1, 2, 3, 4].map(|count| after(count).has_end_marker), [true, false, false, true]);
    assert_eq!(after(2).build, Build::UnderWay);
    assert!(after(1).rebuilds && !judge(TYPE_ERROR).rebuilds);
}

#[test]
fn a_good_answer_clears_only_what_failed_the_same_request() {
    let failure = "TypeError: bad\n    at /app/m.js:3:8\nGET /cart 500 2ms";
    assert_eq!(verdict(&[failure, "GET /cart 200 2ms"]), "good: GET /cart answered 200");
    assert_eq!(verdict(&[failure, "GET /health 200 2ms"]), "broken\n    m.js:3:8: TypeError: bad");
}

#[test]
fn a_requests_latest_failure_replaces_the_one_before() {
    assert_eq!(
        verdict(&["GET / 500", "GET / 503", "GET / 503"]),
        "broken\n    GET / answered 503 (x2)"
    );
    let expected = "broken\n    TypeError: new";
    assert_eq!(verdict(&["TypeError: old", "GET / 500", "TypeError: new", "GET / 500"]), expected);
}

#[test]
fn an_on_demand_tool_says_nothing_of_a_changed_file() {
    let diagnosis =
        judge("VITE v8.4.5  ready in 9 ms\n4:09:08 AM [vite] (client) page reload src/a.ts");
    assert_eq!(diagnosis.build, Build::Silent);
    assert!(diagnosis.on_demand);
}

#[test]
fn a_tasks_own_patterns_outrank_the_rules() {
    let patterns = Patterns {
        error: Regex::new(r"^OOPS (?<file>\S+)@(?<line>\d+) (?<message>.*)").ok(),
        ok: Regex::new("^ERROR count is zero").ok(),
        ignore: Regex::new("telemetry").ok(),
    };
    let verdict = |text| render(&diagnose(text, Path::new("/app"), patterns.clone()));
    assert_eq!(verdict("OOPS /app/a.x@3 no good"), "broken\n    a.x:3: no good");
    assert_eq!(verdict("OOPS a.x@3 no good\nERROR count is zero"), "good: ERROR count is zero");
    assert_eq!(
        verdict("OOPS a.x@3 telemetry\nError: telemetry\n    at f (/app/a.js:1:1)"),
        "silent"
    );
    assert_eq!(
        verdict("Traceback (most recent call last):\n  File \"a.py\", line 1\nOSError: telemetry"),
        "silent"
    );
}

#[test]
fn only_a_new_server_clears_a_failed_restart() {
    let restart = "9:39:19 AM [vite] vite.config.js changed, restarting server...";
    let failed = "9:39:19 AM [vite] server restart failed";
    let restarted = "9:39:21 AM [vite] server restarted.";
    let old_server = "9:39:20 AM [vite] (client) page reload src/a.js\nGET / 200\nDone in 3ms.";
    for (error, problem) in [
        ("[PARSE_ERROR] Bad\n ╭─[ vite.config.js:1:9 ]", "vite.config.js:1:9: [PARSE_ERROR] Bad"),
        ("9:39:19 AM [vite] no such plugin", "vite.config.js: server restart failed"),
    ] {
        let stuck = [restart, "failed to load config from /app/vite.config.js", error, failed];
        let stuck = &stuck.join("\n");
        let stands = format!("broken\n    {problem}");
        assert_eq!(verdict(&[stuck, old_server]), stands);
        assert_eq!(verdict(&[stuck, stuck, old_server]), stands);
        assert_eq!(verdict(&[stuck, restart, old_server]), "under way");
        assert_eq!(verdict(&[stuck, restart, restarted]), "good: server restarted");
        assert_eq!(verdict(&[stuck, restarted]), "good: server restarted");
    }
}

#[test]
fn a_route_is_failing_until_it_answers_otherwise() {
    let failing = |lines: &[&str]| {
        Vec::from_iter(judge(&lines.join("\n")).failing.into_iter().map(|it| it.0))
    };
    let failures = "GET /a?q=1 500\nPOST /b 503\n04:12:56 [500] /c 3ms";
    let reload = "[nodemon] restarting due to changes...\nGET / 200\nGET /b 200";
    assert_eq!(failing(&[failures, reload]), ["GET /c", "POST /b", "GET /a?q=1"]);
    assert!(failing(&[failures, "GET /a 200"]).contains(&"GET /a?q=1".into()));
    assert!(failing(&[failures, "GET /a?q=1 200\nPOST /b 422\n04:12:57 [404] /c 1ms"]).is_empty());
    let failed_build = format!("{TYPE_ERROR}\nFound 1 error. Watching for file changes.");
    assert!(failing(&[&failed_build, failures]).is_empty());
}

#[test]
fn vites_count_of_repeats_makes_no_other_problem() {
    let line = "9:00:00 AM [vite] (client) Pre-transform error: Failed to load url /a.js";
    let diagnosis = super::judge(&format!("{line}\n{line} (x2)"));
    assert_eq!(super::render(&diagnosis), "broken\n    Failed to load url /a.js (x2)");
    assert_eq!(diagnosis.problems()[0].count, 2);
}

#[test]
fn an_experiment_that_next_has_switched_off_is_no_problem() {
    let banner = "▲ Next.js 16.0.0\n- Experiments (use with caution):\n  ⨯ serverMinification\n✓ Ready in 1s";
    assert_eq!(super::judge(banner).problems(), []);
}
