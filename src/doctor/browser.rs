//! Which browser a check would use.

use super::{Finding, Level};
use crate::{
    browser::{self, BROWSER_VARIABLE, Choice, Unavailable},
    store::Store,
};

const TOPIC: &str = "browser";

/// A check works without a browser, so this is a warning at most.
pub async fn examine(store: &Store) -> Finding {
    let choice = Choice::from_environment();
    let programs = match choice.programs() {
        Ok(programs) => programs,
        Err(_) if choice == Choice::None => {
            return Finding::ok(TOPIC, format!("none, as {BROWSER_VARIABLE} asks"));
        }
        Err(Unavailable::Failed(why)) => return Finding::explained(TOPIC, Level::Warning, &why),
        Err(Unavailable::NotInstalled) => {
            let fix = format!(
                "install Chrome, Chromium or Edge, run `npx playwright install --only-shell \
                 chromium`, or name one in {BROWSER_VARIABLE}"
            );
            return Finding::warning(
                TOPIC,
                "none found, so a check cannot see a page's errors",
                fix,
            );
        }
    };
    let running = browser::running(store).await;
    let running = running.and_then(|it| Some((it.program?, it.helper_pid)));
    let message = match running.filter(|(program, _)| programs.contains(program)) {
        Some((program, pid)) => format!("{}, running under pid {pid}", program.display()),
        None => {
            let first = programs.first().map(|it| it.to_string_lossy()).unwrap_or_default();
            format!("{first}, started when a check needs it")
        }
    };
    Finding::ok(TOPIC, message)
}
