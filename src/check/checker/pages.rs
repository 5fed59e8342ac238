//! Which of the requested pages go to the browser, and what follows from its requests.

use tokio::time::Instant;

use super::Checker;
use crate::{
    api::PageToLoad,
    browser::Unavailable,
    check::{
        page_loads::{Site, screenshot_path},
        visit::Visit,
    },
};

impl Checker {
    pub(super) async fn load_pages(&mut self, project_ports: &[u16], deadline: Instant) {
        let is_wanted = |(position, it): &(usize, &Visit)| {
            it.has_scripts() || (self.wants_screenshot && *position == 0 && it.is_shown_page())
        };
        let mut lazy_modules = self.lazy_modules.clone();
        let page = |(_, visit): (usize, &Visit)| PageToLoad {
            task: self.record.name.to_string(),
            url: visit.url.to_string(),
            lazy_modules: lazy_modules.remove(&visit.server).unwrap_or_default(),
            directory: self.locator.shown(&self.servers[visit.server].directory).into(),
            is_after_edit: self.edits.after(self.settled_until).next().is_some(),
            ignore_pattern: self.record.spec().ignore_pattern.clone(),
        };
        self.pages = self.http.visits.iter().enumerate().filter(is_wanted).map(page).collect();
        let is_decided = self.http.visits.iter().any(Visit::is_failure) && !self.wants_screenshot;
        if self.uses_browser && !is_decided && self.call.caller.remote.is_none() {
            let mut site = Site {
                call: &self.call,
                project: &self.record.project,
                homes: self.servers.iter().map(|server| server.home.clone()).collect(),
                project_ports,
                screenshot: self
                    .wants_screenshot
                    .then(|| screenshot_path(&self.call, self.record.name.as_str()))
                    .flatten(),
            };
            self.loads = site.load(&self.pages, &mut self.history.pages, deadline).await;
            self.screenshot = site.screenshot;
        }
        let has_no_browser = self
            .loads
            .first()
            .is_none_or(|it| matches!(it.outcome, Err(Unavailable::NotInstalled)));
        // A browser does not say where a lazy import has met a syntax error.
        let mut faults = self.loads.iter().flat_map(|it| &it.outcome).flat_map(|it| &it.faults);
        let lacks_line = faults.any(|fault| fault.places.iter().all(|it| it.line.is_none()));
        if (has_no_browser && !is_decided) || lacks_line {
            self.parse_scripts().await;
        }
        if !self.http.unparsable.is_empty() {
            self.loads.clear();
        }
        for (request, status) in
            self.loads.iter().flat_map(|it| &it.outcome).flat_map(|it| &it.answered)
        {
            if *status < 500 {
                self.output.analyser.note_answer(request, *status);
            }
            if *status < 400 {
                self.http.unreached.retain(|it| !it.is_reached_by(request));
            }
        }
    }
}
