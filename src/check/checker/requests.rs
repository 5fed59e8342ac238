//! The requests of a check: the page, and whatever makes an on-demand tool compile the edits.

use std::{cmp::Reverse, net::SocketAddr, pin::pin, time::Duration};

use indexmap::IndexSet;
use tokio::time::{Instant, timeout};

use super::{
    super::{
        syntax, visit,
        visit::{Reply, Visit},
    },
    Checker, TICK,
};
use crate::{
    check::{on_demand, settling::LULL},
    diagnose::{Demand, Diagnosis},
    error::Result,
    http::Url,
    task::Timestamp,
};

/// A request hangs when it has had no answer for this long.
const HANG: Duration = Duration::from_secs(10);
/// The same for an idle task whose build is known to have failed, or when the time is up.
const SHORTEST_HANG: Duration = Duration::from_secs(1);
const MAX_MODULES: usize = 300;
/// Each takes a start of Node.
const MAX_SCRIPTS: usize = 8;
/// Imports come first in a module.
const MODULE_BYTES: usize = 256 << 10;

impl Checker {
    pub(super) async fn ask(&mut self, deadline: Instant) -> Result<()> {
        self.visits.clear();
        self.unparsable.clear();
        let diagnosis = self.diagnosis();
        let is_decided =
            diagnosis.build_failed && diagnosis.on_demand.is_none() && self.path.is_none();
        let Some(home) = self.home().filter(|_| !is_decided) else { return Ok(()) };
        let url = self.path.as_ref().map_or(Ok(home.clone()), |path| home.join(path))?;
        let page = self.visit(&url, &diagnosis, deadline).await;
        match diagnosis.on_demand {
            Some(Demand::Modules) => self.load_modules(&home, &page, &diagnosis, deadline).await,
            Some(Demand::Pages) if self.path.is_none() => {
                for route in on_demand::edited_pages(&self.edits, &self.record.spec().cwd) {
                    if self.is_answering() && self.visits.iter().all(|it| it.path != route) {
                        self.visit(&home.join(&route)?, &diagnosis, deadline).await;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The task's URL. A listener that has never answered is asked only if it was said to speak
    /// HTTP, by the task or by the caller.
    fn home(&self) -> Option<Url> {
        if let Some(url) = &self.record.url {
            // A token in the query may be good for one use only.
            return url.split('?').next()?.parse().ok();
        }
        let speaks_http = self.path.is_some() || self.record.owes_answer;
        let port = self.record.main_port().filter(|_| speaks_http)?;
        let address: SocketAddr = self.activity.addresses().find(|it| it.port() == port)?;
        format!("http://{address}").parse().ok()
    }

    /// Loads the files in doubt, and then all that the page imports, as a browser would.
    async fn load_modules(
        &mut self,
        home: &Url,
        page: &str,
        diagnosis: &Diagnosis,
        deadline: Instant,
    ) {
        let directory = self.record.spec().cwd.clone();
        let faulty = diagnosis.problems().iter().filter_map(|problem| problem.file.as_deref());
        let named = faulty.chain(diagnosis.unverified.iter().map(String::as_str));
        let (files, deleted): (Vec<_>, Vec<_>) = named
            .filter(|file| on_demand::is_module(file))
            .chain(on_demand::edited_modules(&self.edits, &directory))
            .partition(|file| directory.join(file).is_file());
        deleted.iter().for_each(|file| self.output.analyser.clear_module(file));

        let base = format!("{}/", visit::path_of(home).trim_end_matches('/'));
        let mut paths: IndexSet<_> =
            files.iter().map(|it| base.clone() + &on_demand::escape(it)).collect();
        paths.extend(on_demand::imports(page));
        let mut scripts = Vec::new();
        for index in 0..MAX_MODULES {
            let Some(path) = paths.get_index(index).filter(|_| self.is_answering()) else { break };
            let Ok(url) = home.join(path) else { continue };
            let code = self.visit(&url, diagnosis, deadline).await;
            // What Vite does not know, it answers with the front page.
            let is_compiled = self.visits.last().is_some_and(Visit::is_success)
                && !code.trim_start().starts_with('<');
            if let Some(file) = path.strip_prefix(&base).filter(|_| is_compiled) {
                self.output.analyser.clear_module(file);
                scripts.extend(
                    on_demand::plain_script(file, &code, MODULE_BYTES)
                        .map(|it| (file.to_owned(), it.to_owned())),
                );
            }
            paths.extend(on_demand::imports(&code));
        }
        self.parse_newest(scripts).await;
    }

    /// Each of `scripts` is a path on the server, and its code.
    async fn parse_newest(&mut self, mut scripts: Vec<(String, String)>) {
        let Some(node) = self.activity.executable("node") else { return };
        // The server's root need not be the task's directory.
        let edit_of = |path: &str| self.edits.files.iter().find(|edit| edit.path.ends_with(path));
        scripts.sort_by_cached_key(|(path, _)| Reverse(edit_of(path).map(|edit| edit.at)));
        for (path, code) in scripts.iter().take(MAX_SCRIPTS) {
            let file = edit_of(path)
                .and_then(|it| it.path.strip_prefix(&self.record.spec().cwd).ok()?.to_str());
            self.unparsable.extend(syntax::fault_in(&node, file.unwrap_or(path), code).await);
        }
    }

    /// Requests `url`, and returns the body if there may be imports in it.
    async fn visit(&mut self, url: &Url, diagnosis: &Diagnosis, deadline: Instant) -> String {
        let has_modules = diagnosis.on_demand == Some(Demand::Modules);
        let (at, began) = (Timestamp::now(), Instant::now());
        self.call.show_progress(format!("{}: waiting for {url}", self.record.name));
        let mut request = pin!(visit::fetch(url, if has_modules { MODULE_BYTES } else { 0 }));
        let (reply, body) = loop {
            if let Ok(answer) = timeout(TICK, &mut request).await {
                break answer;
            }
            self.activity.sample(&self.record);
            let (waited, is_late) = (began.elapsed(), Instant::now() >= deadline);
            let is_idle = self.activity.idle() >= LULL;
            let hangs = match is_idle {
                true if is_late || diagnosis.build_failed => waited >= SHORTEST_HANG,
                // Compiling a page for the first time can take much longer.
                false if diagnosis.on_demand.is_some() => false,
                _ => waited >= HANG,
            };
            if hangs || is_late {
                break (if hangs { Reply::Hung(waited) } else { Reply::Pending }, String::new());
            }
        };
        let path = visit::path_of(url);
        let is_fallback =
            matches!(reply, Reply::Status(200)) && on_demand::is_fallback(&path, &body);
        let visit = Visit { path, at, reply, is_fallback };
        if let Some(status) = visit.status().filter(|_| !visit.is_failure()) {
            self.output.analyser.note_answer(&visit.request(), status);
        }
        self.visits.push(visit);
        body
    }

    fn is_answering(&self) -> bool {
        self.visits.last().and_then(Visit::status).is_some()
    }
}
