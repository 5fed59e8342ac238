//! One task's output as it comes, at a pace that a page can draw.
//!
//! However slow the page is, the task never waits for it. A page that falls behind is taken to the
//! latest lines, and told how much it missed.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::{Query, State, rejection::QueryRejection},
    response::Response,
};
use futures_util::stream;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Target, push};
use crate::{
    api::{Batch, Line, Logs, OutputForm, ReadOutput},
    error::{Error, Result},
    serve::{App, refusal::Refusal},
    supervisor::{Grant, Subscription, off_thread},
};

const MIN_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_PER_LINE: Duration = Duration::from_micros(250);
/// The first lines to fetch from a host that cannot stream output. `view::batch` decides for other
/// tasks.
const FIRST_LINES: u32 = 1000;

#[derive(Deserialize)]
pub struct FeedQuery {
    #[serde(flatten)]
    target: Target,
    cursor: Option<String>,
}

pub async fn follow(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
    query: Result<Query<FeedQuery>, QueryRejection>,
) -> Result<Response, Refusal> {
    let Query(FeedQuery { target, cursor }) = query.map_err(|it| Error::invalid(it.body_text()))?;
    let caller = grant.passive_caller_in(&target.project)?;
    let logs = Logs { cursor, tail: Some(FIRST_LINES), ..Logs::new(target.name) };
    let read = ReadOutput { logs, form: OutputForm::Pane, ..ReadOutput::default() };
    let subscriptions = vec![Subscription { read, known: None }];
    let following =
        off_thread(async move { app.supervisor.follow(&caller, subscriptions, None).await })
            .await?;
    Ok(push(stream::unfold((following, Duration::ZERO), |(mut following, pause)| {
        off_thread(async move {
            sleep(pause).await;
            // The stream ends once the task has been purged. A pane gets one batch at a time.
            let batch = following.next().await.ok()??.pop()?;
            let pause = MIN_PAUSE.max(PAUSE_PER_LINE * batch.lines.len() as u32);
            Some((message(batch), (following, pause)))
        })
    })))
}

fn message(Batch { page, lines, .. }: Batch) -> Value {
    let row = |Line { text, is_stderr, at, run }| json!([text, is_stderr, at.millis(), run]);
    json!({
        "skipped_bytes": page.skipped_bytes.unwrap_or(0),
        "lines": Vec::from_iter(lines.into_iter().map(row)),
        "unfinished": page.unfinished,
        "cursor": page.cursor,
    })
}
