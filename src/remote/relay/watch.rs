//! What the far side does for a task's escort: news of the task, and connections to it.

use std::time::Duration;

use serde_json::Value;
use tokio::{
    io::{self, AsyncWriteExt, BufReader, Stdin},
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{say, task_dir, view};
use crate::{
    error::{Error, ErrorCode, Result},
    http::Url,
    keeper::{Follower, Interest},
    remote::protocol::{Address, Answer, Reply, Watched},
    store::Position,
    supervisor::Call,
    task::Timestamp,
};

/// A note in the journal changes no state, and so wakes nobody.
const LOOK: Duration = Duration::from_secs(1);
const HANDOVER: Duration = Duration::from_millis(5);

/// Returns when the journal has news of the task, or the task is over and all its news is in.
pub async fn watch(
    call: &Call,
    task: &Address,
    since: Timestamp,
    mut position: Position,
) -> Result<Watched> {
    let dir = task_dir(call, task);
    loop {
        dir.project().record_losses();
        let has_keeper = dir.has_keeper()?;
        let gone = || Error::new(ErrorCode::NotFound, format!("{} was purged", task.name));
        let record = dir.read()?.ok_or_else(gone)?;
        let is_active = record.state.is_active();
        if has_keeper != is_active {
            // A keeper writes its status, then the news, and only then leaves.
            sleep(HANDOVER).await;
            continue;
        }
        let mut news = dir.project().events(&mut position);
        news.retain(|it| it.name == task.name && it.project == task.project && it.at >= since);
        if !news.is_empty() || !is_active {
            return Ok(Watched { task: view(call, &record), news, position });
        }
        if record.spec().idle_timeout.is_some() {
            // Its keeper would count a follower as a use.
            sleep(LOOK).await;
        } else {
            let _ =
                timeout(LOOK, Follower::new(dir.clone(), record).changed(Interest::State)).await;
        }
    }
}

/// Joins the standard streams to the port of the task's URL, wherever that is by now.
pub async fn tunnel(call: &Call, task: &Address, mut input: BufReader<Stdin>) -> Result<()> {
    let url = task_dir(call, task).read()?.and_then(|record| record.url);
    let url: Url = url.ok_or_else(|| Error::invalid("the task has no URL now"))?.parse()?;
    let connected = TcpStream::connect((url.hostname(), url.port())).await;
    let mut stream = connected.map_err(|cause| Error::io("connect to the task", &cause))?;
    let _ = stream.set_nodelay(true);
    say(&Reply::Done(Answer { value: Value::Null, project: task.project.clone() }));
    let (mut from_task, mut to_task) = stream.split();
    let inward = async {
        let _ = io::copy(&mut input, &mut to_task).await;
        let _ = to_task.shutdown().await;
        std::future::pending().await
    };
    let mut output = io::stdout();
    tokio::select! { _ = io::copy(&mut from_task, &mut output) => Ok(()), never = inward => never }
}
