//! Whatever a file holds, it is either read or refused with a position.

use std::{collections::BTreeMap, fs, path::Path};

use tempfile::TempDir;

use crate::{
    config::{Settings, TaskFile, apply_env, draft, read_env_file},
    fuzz::{fuzz, fuzz_text},
    task::Spec,
};

#[test]
fn fuzz_task_file() {
    let seeds = [
        include_str!("../../../tasks.example.toml"),
        "env.A = '${B:-{}}'\n[tasks.a]\ncommand = ['x', 1]\nenv.A = '${A}'\nwatch = '{a,b}/**'\n\
         log_limit = '1 MiB'\ntimeout = 1.5\nready_log = '^a+'\nhealth_http = 'http://h:$PORT'",
    ];
    fuzz_text(&seeds, |text| match TaskFile::parse(text, Path::new("/app/tasks.toml")) {
        // A definition must survive JSON, since it is sent to a keeper and stored in the status
        // file.
        Ok(file) => file.tasks.values().for_each(|spec| {
            let written = serde_json::to_string(spec).unwrap();
            assert_eq!(serde_json::from_str::<Spec>(&written).unwrap(), *spec);
        }),
        Err(error) => assert!(error.message.starts_with("/app/tasks.toml:"), "{error}"),
    });
}

#[test]
fn fuzz_settings() {
    let seeds = [
        "limits.live_tasks = 3\nlimits.log_limit = '1GiB'\n[policy]\nread_only = true\nallow = ['a *']",
        "[hosts.box]\nssh = 'me@box'\nexec = ['x']\n[oauth]\nissuer = 'https://id'\nsubjects.me = {}",
    ];
    fuzz_file("config.toml", &seeds, |path| {
        if let Err(error) = Settings::load(path) {
            assert!(error.message.contains("config.toml:"), "{error}");
        }
    });
}

#[test]
fn fuzz_env_file() {
    let seeds = ["export A = \"a\\n\\${B}\" # c\r\nB='x\ny'\nA=${A:-${B}}{#"];
    fuzz_file(".env", &seeds, |path| match read_env_file(path) {
        Ok(layer) => {
            let mut env = BTreeMap::new();
            apply_env(&mut env, &[layer]);
            assert!(env.values().all(|value| !value.as_encoded_bytes().contains(&0)));
        }
        Err(error) => assert!(error.message.contains(".env:"), "{error}"),
    });
}

#[test]
fn fuzz_procfile() {
    fuzz_file("Procfile", &["web: a -p $PORT\r\n# b\nrelease: 'c' \\\nweb: d:8000"], |path| {
        TaskFile::parse(&draft(path.parent().unwrap()).text, path).unwrap();
    });
}

#[test]
fn fuzz_launch_json() {
    let seed =
        r#"{"configurations":[{"name":"a","program":"b","cwd":"..","env":{"A":"\n"},"port":1}]}"#;
    fuzz_file(".claude/launch.json", &[seed], |path| {
        TaskFile::parse(&draft(path.ancestors().nth(2).unwrap()).text, path).unwrap();
    });
}

#[test]
fn fuzz_makefile() {
    fuzz_file("Makefile", &["a dev: b ; x\n\t$(MAKE) a &\nb := 1\nb::\n\t@vite"], |path| {
        TaskFile::parse(&draft(path.parent().unwrap()).text, path).unwrap();
    });
}

fn fuzz_file(name: &str, seeds: &[&str], check: impl Fn(&Path)) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fuzz(seeds, |bytes| {
        fs::write(&path, bytes).unwrap();
        check(&path);
    });
}
