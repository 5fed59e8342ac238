//! Why a connection failed, from what `ssh` or the host's `exec` printed.

use crate::error::excerpt;

/// How ssh names the other end when a proxy has failed.
const UNNAMED_PEER: &str = "UNKNOWN port 65535";
const SESSION_REFUSED: &str = "Session open refused by peer";

/// The reason is in the last lines. Earlier ones are banners.
pub fn reason(errors: &str) -> Option<String> {
    let lines: Vec<_> = errors.lines().map(str::trim).filter(|it| !it.is_empty()).collect();
    let last = lines.last()?.trim_end_matches('.');
    let wants_answer = last.split_once("Permission denied (").is_some_and(|(_, methods)| {
        methods.contains("password") || methods.contains("keyboard-interactive")
    });
    Some(if last.ends_with(UNNAMED_PEER) {
        "its jump host or ProxyCommand failed; logging in to it with ssh by hand shows why".into()
    } else if wants_answer && errors.contains(SESSION_REFUSED) {
        "the open ssh connection has all the sessions that the host allows (MaxSessions), and a \
         new one needs a password; the user can close one of them"
            .into()
    } else if wants_answer {
        format!(
            "{}; if it wants a password or a second factor, the user can give it ControlMaster \
             and ControlPath in ~/.ssh/config and keep a login open, which taskward then uses",
            excerpt(last, 200)
        )
    } else {
        let tail = &lines[lines.len().saturating_sub(3)..];
        Vec::from_iter(tail.iter().map(|line| excerpt(line, 200))).join(" ")
    })
}
