use std::path::Path;

use super::{assert_refused, folder_with};
use crate::{
    config::{Host, Limits, Settings, settings::Policy},
    error::Result,
    task::Span,
};

fn load(text: &str) -> Result<Settings> {
    Settings::load(&folder_with(&[("config.toml", text)]).path().join("config.toml"))
}

#[test]
fn every_setting_is_read() {
    let settings = load(
        r#"policy = { read-only = true, declared_only = 'yes', allow = 'npm .*', sudo = true }
        limits = { live_tasks = '8', log_limit = '1MiB', total_logs = 5000, retention = '2d' }
        [hosts.gpu]
        ssh = 'me@gpu'
        ssh_args = "-i 'my key'"
        dir = '~/app'
        program = '/opt/taskward'
        sudo = true
        [hosts.box]
        exec = ['docker', 'exec', '-i', 'box']"#,
    )
    .unwrap();
    let allow = vec!["npm .*".into()];
    assert_eq!(settings.policy, Policy { read_only: true, declared_only: true, allow, sudo: true });
    let retention = Span::from_secs(2 * 24 * 3600);
    let limits = Limits { live_tasks: 8, log_limit: 1 << 20, total_logs: 5000, retention };
    assert_eq!(settings.limits, limits);
    let gpu = Host {
        ssh: Some("me@gpu".into()),
        ssh_args: vec!["-i".into(), "my key".into()],
        dir: Some("~/app".into()),
        program: Some("/opt/taskward".into()),
        exec: Vec::new(),
        sudo: true,
    };
    assert_eq!(settings.hosts["gpu"], gpu);
    assert_eq!(settings.hosts["box"].exec, ["docker", "exec", "-i", "box"]);
}

#[test]
fn absent_settings_have_defaults_and_an_empty_pattern_still_restricts() {
    assert_eq!(Settings::load(Path::new("/no/such/config.toml")), Ok(Settings::default()));
    assert_eq!(load("[limits]\n[policy]"), Ok(Settings::default()));
    assert_eq!(load("policy.allow = ''").unwrap().policy.allow, [""]);
}

#[test]
fn a_bad_setting_is_refused_with_its_place_and_cure() {
    for (text, place, cause) in [
        ("[policy]\nreadonly = true", "2:1", "nearest valid key is \"read_only\""),
        ("[policy]\nsudo = 'maybe'", "2:8", "true or false"),
        ("[policy]\nallow = ['a', '(']", "2:15", "not a valid regular expression"),
        ("limits = 3", "1:10", "a table"),
        ("[hosts.a]\nssh = '-v'", "1:8", "cannot start with -"),
        ("[hosts.a]\nssh = 'b'\nexec = 'c'", "1:8", "keep one or the other"),
        ("[hosts.a]\nexec = \"it's\"", "2:8", "a list of arguments"),
    ] {
        assert_refused(load(text), &format!("config.toml:{place}"), cause);
    }
}
