//! The one stream of a page: the board whenever it changes, and the output of one task.
//!
//! A browser allows a site only six connections, for all its windows together. So a page says in
//! a short request whose output it wants, and gets that on the stream that it has.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use axum::{
    Extension,
    body::Body,
    extract::State,
    http::StatusCode,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{feed, feed::Wanted, read_json};
use crate::{
    api::Board,
    error::{Error, ErrorCode, Result},
    serve::{App, refusal::Refusal},
    supervisor::{BoardChanges, Grant, Projects, Scope, off_thread, random_hex},
    task::Timestamp,
};

/// The open streams, by a random id that only their own page is told.
#[derive(Default)]
pub struct Streams(Mutex<HashMap<String, watch::Sender<Choice>>>);

/// Whose output a page wants, if any.
#[derive(Clone, Default, Deserialize)]
struct Choice {
    /// Counts a page's choices, since requests can overtake each other and output.
    number: u64,
    output: Option<Wanted>,
}

#[derive(Deserialize)]
struct FollowRequest {
    stream: String,
    #[serde(flatten)]
    choice: Choice,
}

pub async fn open(
    State(app): State<Arc<App>>,
    Extension(grant): Extension<Grant>,
) -> Result<Response, Refusal> {
    let changes = app.supervisor.watch_board(&grant.passive_caller(), Projects::All)?;
    let (id, (chooser, choices)) = (random_hex::<16>()?, watch::channel(Choice::default()));
    app.streams.all().retain(|_, chooser| !chooser.is_closed());
    app.streams.all().insert(id.clone(), chooser);
    let news =
        stream::select(boards(app.clone(), grant.clone(), changes), outputs(app, grant, choices));
    // Each message is made only once the one before has gone out, so nothing queues for a slow page.
    let events = stream::iter([json!({ "stream": id })]).chain(news);
    let events = events.map(|it| Ok::<_, Error>(Event::default().data(it.to_string())));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

/// The output is read with the grant of the stream, whoever asks here.
pub async fn follow(State(app): State<Arc<App>>, body: Body) -> Result<StatusCode, Refusal> {
    let FollowRequest { stream, choice } = read_json(body).await?;
    let closed = || Error::new(ErrorCode::NotFound, "that stream is closed; open another");
    app.streams.all().get(&stream).ok_or_else(closed)?.send_if_modified(|current| {
        let is_later = choice.number > current.number;
        if is_later {
            *current = choice;
        }
        is_later
    });
    Ok(StatusCode::NO_CONTENT)
}

impl Streams {
    fn all(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<Choice>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn boards(app: Arc<App>, grant: Grant, changes: BoardChanges) -> impl Stream<Item = Value> {
    stream::unfold(changes, move |mut changes| {
        let (app, grant) = (app.clone(), grant.clone());
        off_thread(async move {
            Some((json!({ "board": describe(&app, &grant, changes.next().await) }), changes))
        })
    })
}

fn describe(app: &App, grant: &Grant, board: Result<Board>) -> Value {
    let Board { projects, hint } = match board {
        Ok(board) => board,
        Err(error) => return json!({ "error": error }),
    };
    let read_only = match grant.scope {
        Scope::Read => Some("this token has only the read scope".into()),
        Scope::Write => {
            app.supervisor.permit_writing(&grant.passive_caller()).err().map(|it| it.message)
        }
    };
    json!({
        "now": Timestamp::now().millis(),
        "holder": grant.holder.to_string(),
        "read_only": read_only,
        "home": std::env::home_dir().filter(|home| home.to_str().is_some()),
        "hint": hint,
        "projects": projects,
    })
}

/// The output of whichever task was chosen last.
fn outputs(
    app: Arc<App>,
    grant: Grant,
    choices: watch::Receiver<Choice>,
) -> impl Stream<Item = Value> {
    let at_first = (choices, 0, stream::empty::<Value>().boxed());
    stream::unfold(at_first, move |(mut choices, mut number, mut batches)| {
        let (app, grant) = (app.clone(), grant.clone());
        async move {
            loop {
                tokio::select! {
                    changed = choices.changed() => changed.ok()?,
                    Some(batch) = batches.next() => {
                        let message = json!({ "number": number, "output": batch });
                        return Some((message, (choices, number, batches)));
                    }
                }
                let choice = choices.borrow_and_update().clone();
                number = choice.number;
                batches = match choice.output {
                    Some(wanted) => {
                        feed::batches(app.clone(), grant.clone(), wanted).fuse().boxed()
                    }
                    None => stream::empty().boxed(),
                };
            }
        }
    })
}
