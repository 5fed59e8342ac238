//! Gets a new connection to a task. The request waits while the task starts, and a browser is shown
//! the progress meanwhile.

use std::{future::ready, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use hyper::Request;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    guard::{self, Sender},
    page::{Page, Step},
    pool::{self, Connection},
};
use crate::{
    http::Url,
    supervisor::{MayStart, Serving, Supervisor, off_thread},
};

/// A start that is quicker than this shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_secs(1);
/// A task may close its listener just after its keeper has looked.
const ATTEMPTS: usize = 3;
const ATTEMPT_PAUSE: Duration = Duration::from_millis(50);

pub async fn connect<B>(
    supervisor: &Supervisor,
    label: &str,
    request: &Request<B>,
) -> Result<Connection, Page> {
    let sender = guard::sender(request.headers());
    // The progress page reloads itself, which would turn another site's request into the user's.
    let shows_progress = sender == Sender::User && guard::is_navigation(request);
    let mut attempt = 1;
    loop {
        let (reporter, progress) = watch::channel(String::new());
        let finding = find_url(supervisor.clone(), label.into(), sender, reporter);
        let mut finding = Box::pin(finding);
        let url = match timeout(PROGRESS_DELAY, &mut finding).await {
            Ok(found) => found?,
            Err(_) if shows_progress => return Err(progress_page(label, finding, progress)),
            Err(_) => finding.await?,
        };
        match pool::connect(&url).await {
            Ok(connection) => return Ok(connection),
            Err(cause) if attempt == ATTEMPTS => return Err(Page::no_answer(label, &cause)),
            Err(_) => sleep(ATTEMPT_PAUSE).await,
        }
        attempt += 1;
    }
}

async fn find_url(
    supervisor: Supervisor,
    label: String,
    sender: Sender,
    progress: watch::Sender<String>,
) -> Result<Url, Page> {
    let may_start = if sender == Sender::User { MayStart::Yes } else { MayStart::No };
    let asked = label.clone();
    match off_thread(async move { supervisor.serving(&asked, may_start, progress).await }).await {
        Ok(Some(Serving::At(url))) if url.is_https() => Err(Page::needs_tls(&label, &url)),
        Ok(Some(Serving::At(url))) => Ok(url),
        Ok(Some(Serving::Unavailable(task, output))) => Err(Page::unavailable(&task, output)),
        Ok(None) => Err(Page::not_started(&label, sender)),
        Err(error) => Err(Page::refusal(&label, error)),
    }
}

/// One response tells of the whole start. A page that polled would start a failing task again and
/// again.
fn progress_page(
    label: &str,
    finding: impl Future<Output = Result<Url, Page>> + Send + 'static,
    mut progress: watch::Receiver<String>,
) -> Page {
    progress.mark_changed();
    let lines = stream::unfold(progress, |mut progress| async move {
        progress.changed().await.ok()?;
        let line = progress.borrow_and_update().clone();
        Some((Step::Waiting(line), progress))
    });
    let end = finding.map(|found| found.map_or_else(Step::Failed, |_| Step::Ready));
    let steps = stream::select(lines, end.into_stream());
    let is_blank = |step: &Step| matches!(step, Step::Waiting(line) if line.is_empty());
    Page::progress(label, steps.filter(move |step| ready(!is_blank(step))).boxed())
}
