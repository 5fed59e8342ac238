//! The project's Python is used, or the answer says that it was not.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::{
    environment::{output_of, script},
    support::{World, text},
};

/// A project with these environments, in each of which `python3` prints its folder.
fn project_with(environments: &[&str]) -> World {
    let world = World::new();
    world.write("tasks.toml", "");
    world.write("backend/app.py", "");
    for folder in environments {
        world.write(format!("{folder}/pyvenv.cfg"), "");
        script(&world, format!("{folder}/bin/python3"), &format!("echo {folder}"));
    }
    world
}

#[test]
fn an_environment_is_used_whatever_its_name_and_wherever_the_command_works() {
    for (environments, cwd, command, expected) in [
        (&["my env"][..], ".", "python3", "my env"),
        (&["my env"], "backend", "python3", "my env"),
        (&["py39", "venv"], ".", "python3", "venv"),
        (&[".venv", "backend/py"], "backend", "python3", "backend/py"),
        (&[".venv", "backend/py"], ".", "sh -c '(cd backend; python3)'", "backend/py"),
        (&[".venv", "backend/py"], ".", "python3 backend/app.py", ".venv"),
        (&["backend/py", "docs/py"], ".", "python3 backend/app.py", "backend/py"),
    ] {
        let world = project_with(environments);
        let ran = world.mcp().call("task_run", json!({ "command": command, "cwd": cwd }));
        assert_eq!((text(&ran["output"]), &ran["hint"]), (expected, &json!(null)), "{command}");
    }
}

#[test]
fn an_activated_environment_comes_before_the_usual_one() {
    let world = project_with(&[".venv", "py39"]);
    let mut server = world.command(&["mcp"]);
    let path = format!("{}/py39/bin:/usr/bin:/bin", world.project.display());
    server.env("PATH", path).env("TERM", "xterm");
    assert_eq!(output_of(server, "python3"), "py39");
}

#[test]
fn the_answer_names_an_environment_that_was_not_used() {
    let hint = |world: &World, command: &str| {
        let ran = world.mcp().call("task_run", json!({ "command": command }));
        ran["hint"].as_str().unwrap_or_default().to_owned()
    };
    let world = project_with(&["apps/api/.venv"]);
    assert!(hint(&world, "python3 -V").contains("`. apps/api/.venv/bin/activate &&`"));
    assert!(hint(&world, "echo No module named x; false").contains("(apps/api/.venv) was not"));
    assert_eq!([hint(&world, "true"), hint(&world, "apps/api/.venv/bin/python3")], ["", ""]);

    let traceback = "Traceback (most recent call last):\n  File \"backend/app.py\", line 1, in <module>\n\
                     ModuleNotFoundError: No module named 'x'\n";
    world.write("traceback", traceback);
    let ensure = json!({ "name": "api", "command": "cat traceback; sleep 600", "port": 0 });
    assert!(text(&world.mcp().call("task_ensure", ensure)["hint"]).contains("was not used"));

    let world = project_with(&[]);
    world.write("envs/dev/conda-meta/history", "");
    assert!(hint(&world, "python3 -V").contains("`conda run --no-capture-output -p envs/dev`"));

    let world = project_with(&["py39", "py313"]);
    assert!(hint(&world, "python3 -V").contains("(py313, py39) was not used"));
    fs::remove_dir_all(world.project.join("py39")).unwrap();
    symlink("/gone/python", world.project.join("py313/bin/python")).unwrap();
    assert!(hint(&world, "python -V").contains("py313/bin/python leads nowhere"));

    let world = project_with(&["."]);
    symlink("/gone/python", world.project.join("bin/python")).unwrap();
    assert!(hint(&world, "python -V").contains("since ./bin/python leads nowhere"));

    let world = project_with(&[]);
    world.write("poetry.lock", "");
    assert!(hint(&world, "python3 -V").contains("`poetry run`"));
}
