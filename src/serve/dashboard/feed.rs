//! One task's output as it comes, at a pace that a page can draw.
//!
//! However slow the page is, the task never waits for it. A page that falls behind is taken to the
//! latest lines, and told how much it missed.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Target;
use crate::{
    api::{Batch, Line, Logs, OutputForm, ReadOutput},
    error::{Error, ErrorCode, Result},
    serve::App,
    supervisor::{Following, Grant, Subscription, off_thread},
};

const MIN_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_PER_LINE: Duration = Duration::from_micros(250);
/// The first lines to fetch from a host that cannot stream output. `view::batch` decides for other
/// tasks.
const FIRST_LINES: u32 = 1000;

/// A task, and where in its output to go on.
#[derive(Clone, Deserialize)]
pub struct Wanted {
    #[serde(flatten)]
    target: Target,
    cursor: Option<String>,
}

struct Feed {
    app: Arc<App>,
    grant: Grant,
    wanted: Wanted,
    /// Absent until the first batch.
    following: Option<Following>,
    pause: Duration,
}

/// If they end, the last message is the error that says why.
pub fn batches(app: Arc<App>, grant: Grant, wanted: Wanted) -> impl Stream<Item = Value> {
    let feed = Feed { app, grant, wanted, following: None, pause: Duration::ZERO };
    stream::unfold(Some(feed), |feed| {
        off_thread(async move {
            let mut feed = feed?;
            Some(match feed.next().await {
                Ok(batch) => (message(batch), Some(feed)),
                Err(error) => (json!({ "error": error }), None),
            })
        })
    })
}

impl Feed {
    async fn next(&mut self) -> Result<Batch> {
        sleep(self.pause).await;
        let following = match &mut self.following {
            Some(following) => following,
            none => {
                let Wanted { target, cursor } = self.wanted.clone();
                let caller = self.grant.passive_caller_in(&target.project)?;
                let logs = Logs { cursor, tail: Some(FIRST_LINES), ..Logs::new(target.name) };
                let read = ReadOutput { logs, form: OutputForm::Pane, ..ReadOutput::default() };
                let subscriptions = vec![Subscription { read, known: None }];
                none.insert(self.app.supervisor.follow(&caller, subscriptions, None).await?)
            }
        };
        // A pane gets one batch at a time.
        let batch = following.next().await?.and_then(|mut batches| batches.pop());
        let batch = batch.ok_or_else(|| Error::new(ErrorCode::NotFound, "it has no output now"))?;
        self.pause = MIN_PAUSE.max(PAUSE_PER_LINE * batch.lines.len() as u32);
        Ok(batch)
    }
}

fn message(Batch { page, lines, redrawn, screen, .. }: Batch) -> Value {
    let row = |Line { text, is_stderr, at, run }| json!([text, is_stderr, at.millis(), run]);
    json!({
        "skipped_bytes": page.skipped_bytes.unwrap_or(0),
        "redrawn": redrawn,
        "lines": Vec::from_iter(lines.into_iter().map(row)),
        "screen": screen,
        "unfinished": page.unfinished,
        "cursor": page.cursor,
    })
}
