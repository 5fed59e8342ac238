//! The variables that tasks need, and that some clients keep from a server unless told otherwise.

use std::{env, ffi::OsString};

/// Every variable that `setup` has some client pass on.
pub const PASSED_ON: [&str; 26] = [
    "SSH_AUTH_SOCK",
    "TASKWARD_HOME",
    "TASKWARD_LOG_DIR",
    "TASKWARD_BROWSER",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
    "DOCKER_HOST",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "JAVA_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
];

/// Whether `value` is what a client makes of a reference to `name` while that is unset: nothing,
/// or the reference itself. OpenSSL, for one, trusts nobody if `SSL_CERT_FILE` is empty.
pub fn is_unset(name: &str, value: &OsString) -> bool {
    PASSED_ON.contains(&name) && (value.is_empty() || *value == *format!("${{env:{name}}}"))
}

/// The value in this process of one of [`PASSED_ON`].
pub fn get(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !is_unset(name, value))
}
