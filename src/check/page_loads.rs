//! Loading a task's pages in the browser.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::evidence::PageLoad;
use crate::{
    api::PageToLoad,
    browser::{self, PageRequest},
    context::Call,
    http::Url,
    store::files,
    task::Timestamp,
};

const PAGES_AT_ONCE: usize = 3;

/// The surroundings of one task's pages.
pub struct Site<'a> {
    pub call: &'a Call,
    /// The pages of one project share their cookies.
    pub project: &'a Path,
    pub homes: Vec<Url>,
    pub project_ports: &'a [u16],
    /// Where to write a PNG of the first page. Taken away if none was written.
    pub screenshot: Option<PathBuf>,
}

impl Site<'_> {
    /// Stops at the first page with a fault, since the others would mostly repeat it. `seen` has
    /// whether each page has had content, and is brought up to date.
    pub async fn load(
        &mut self,
        pages: &[PageToLoad],
        seen: &mut BTreeMap<String, bool>,
        deadline: Instant,
    ) -> Vec<PageLoad> {
        let (mut loads, screenshot) = (Vec::new(), self.screenshot.take());
        let (call, mut requests) = (self.call, Vec::new());
        for page in pages {
            let Ok(url) = page.url.parse().map(|url| as_localhost(&url)) else { continue };
            let homes = self.homes.iter();
            let request = PageRequest {
                url: url.to_string(),
                project: self.project.to_owned(),
                own_origins: homes
                    .flat_map(|it| [it.origin(), as_localhost(it).origin()])
                    .collect(),
                project_ports: self.project_ports.to_vec(),
                also_import: page.lazy_modules.iter().map(|path| url.origin() + path).collect(),
                screenshot: screenshot.clone().filter(|_| requests.is_empty()),
                ..PageRequest::default()
            };
            requests.push(async move {
                call.show_progress(format!("{}: loading {url} in a browser", page.task));
                let request = PageRequest { time_limit: deadline - Instant::now(), ..request };
                let (at, outcome) = (Timestamp::now(), browser::load(call.store(), &request).await);
                (page, url, request, at, outcome)
            });
        }
        let mut outcomes = stream::iter(requests).buffered(PAGES_AT_ONCE);
        while let Some((page, url, request, at, outcome)) = outcomes.next().await {
            let key = format!("{}{}", page.directory.display(), url.target());
            let had_content = seen.get(&key).copied();
            let is_good = outcome.as_ref().is_ok_and(|report| {
                report.faults.is_empty() && !(report.is_blank && had_content == Some(true))
            });
            if let Ok(report) = &outcome {
                self.screenshot =
                    self.screenshot.take().or(request.screenshot.filter(|_| report.has_screenshot));
                let is_known = !report.is_blank || !(page.is_after_edit || had_content.is_some());
                if is_good && report.is_settled && is_known {
                    seen.insert(key, !report.is_blank);
                }
            }
            let label = url.target().split('?').next().unwrap_or_default().to_owned();
            loads.push(PageLoad {
                label,
                at,
                outcome,
                had_content,
                is_after_edit: page.is_after_edit,
            });
            if !is_good {
                break;
            }
        }
        loads
    }
}

/// A new file for a screenshot of `task`, in the private folder of the logs.
pub fn screenshot_path(call: &Call, task: &str) -> Option<PathBuf> {
    const KEPT_FOR: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
    let folder = call.workspace.log_root().ok()?.join("screenshots");
    files::remove_older(&folder, KEPT_FOR);
    crate::os::files::create_private_dir(&folder).ok()?;
    Some(folder.join(files::id(task, &crate::os::random().to_le_bytes())).with_extension("png"))
}

/// Next serves its scripts only to pages of `localhost`.
fn as_localhost(url: &Url) -> Url {
    let renamed = url.to_string().replacen("://127.0.0.1", "://localhost", 1);
    renamed.parse().ok().filter(|_| url.hostname() == "127.0.0.1").unwrap_or_else(|| url.clone())
}
