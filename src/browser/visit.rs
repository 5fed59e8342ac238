//! One load of a page in a tab, from the navigation to the report.

use std::{cell::RefCell, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::{
    task::{JoinHandle, spawn_local},
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    cdp::{Events, Failure, Session, text},
    console,
    faults::{self, RawFault},
    observations::{MAX_RELOADS, Observations},
    origins::{Origins, without_query},
    report::{FaultKind, PageReport, PageRequest},
    server_error,
    settling::{self, HANG_TIME, Overlay, Probe},
    source_maps::Mapped,
    stack::{Frame, parse_stack},
    tab::{Tab, unblock},
};
use crate::store::files;

/// The most time that is kept back from loading, for source maps and the screenshot.
const REPORT_TIME: Duration = Duration::from_secs(2);

/// The most time that is spent on finding where a page hangs.
const LOCATE_TIME: Duration = Duration::from_secs(8);

pub async fn visit(
    tab: &mut Tab,
    request: &PageRequest,
    deadline: Instant,
) -> Result<PageReport, Failure> {
    // These are left from the blank page.
    while tab.events.try_recv().is_ok() {}
    let visit = Visit {
        session: &tab.session,
        request,
        origins: Origins::of(request),
        seen: RefCell::default(),
        report: RefCell::default(),
        bodies: RefCell::default(),
    };
    tokio::select! {
        // The events that came before an answer must be seen before it.
        biased;
        () = visit.observe(&mut tab.events, &tab.id) => Err(Failure::Gone),
        report = visit.run(deadline) => report,
    }
}

struct Visit<'a> {
    session: &'a Session,
    request: &'a PageRequest,
    origins: Origins,
    seen: RefCell<Observations>,
    report: RefCell<PageReport>,
    /// The bodies of 5xx answers, by the id of the request.
    bodies: RefCell<Vec<(String, JoinHandle<Option<String>>)>>,
}

impl Visit<'_> {
    async fn observe(&self, events: &mut Events, main_frame: &str) {
        // A limited `recv` could pause while events are waiting, and let an answer overtake them.
        while let Some(event) = tokio::task::unconstrained(events.recv()).await {
            if event.method != "Fetch.requestPaused" || !self.read_server_error(&event.params) {
                unblock(self.session, &event, |paused| self.may_go_on(paused, main_frame));
            }
            self.seen.borrow_mut().observe(&event, &self.origins, main_frame);
        }
    }

    fn may_go_on(&self, paused: &Value, main_frame: &str) -> bool {
        let url = text(&paused["request"]["url"]);
        let is_navigation = paused["resourceType"] == "Document" && paused["frameId"] == main_frame;
        if is_navigation && !self.origins.may_navigate_to(url) {
            // The query of a sign-in is long, and may hold a secret.
            self.seen.borrow_mut().left_for = Some(without_query(url).into());
            return false;
        }
        true
    }

    /// If a paused answer is a 5xx of the project's, begins to read it, and lets it go on afterwards.
    fn read_server_error(&self, paused: &Value) -> bool {
        let is_wanted = paused["responseStatusCode"].as_u64() >= Some(500)
            && self.origins.is_own(text(&paused["request"]["url"]));
        if is_wanted {
            let reading = server_error::read(self.session.clone(), paused["requestId"].clone());
            self.bodies
                .borrow_mut()
                .push((text(&paused["networkId"]).into(), spawn_local(reading)));
        }
        is_wanted
    }

    async fn run(&self, deadline: Instant) -> Result<PageReport, Failure> {
        let reserve = (deadline.saturating_duration_since(Instant::now()) / 5).min(REPORT_TIME);
        let is_hung = tokio::select! {
            loaded = self.load() => loaded.map(|()| false)?,
            () = settling::until_hung(self.session, HANG_TIME) => true,
            () = sleep_until(deadline - reserve) => false,
        };
        if is_hung {
            let until = (Instant::now() + LOCATE_TIME).min(deadline - reserve / 2);
            let frames = timeout_at(until, self.locate_hang()).await.unwrap_or_default();
            let message = "the page hangs: a script does not return";
            self.seen.borrow_mut().faults.push(RawFault::new(FaultKind::Hang, message, frames));
        } else {
            let _ = timeout_at(deadline - reserve / 4, self.explain()).await;
        }

        let mut seen = self.seen.take();
        let frames: Vec<_> = seen.frames().collect();
        let mapped = Mapped::look_up(&frames, &seen.map_urls, &self.origins, deadline).await;
        let mut report = self.report.take();
        if !report.is_settled {
            report.unanswered = seen.network.unanswered().map(|(name, _)| name.into()).collect();
        }
        report.faults = faults::finish(&seen.faults, &mapped);
        report.logged_errors = faults::finish(&seen.logged_errors, &mapped);
        report.is_settled |= !report.faults.is_empty();
        report.answered = seen.network.answered.drain(..).collect();
        report.missing_script = seen.network.missing_script.take();
        report.left_for = seen.left_for;
        Ok(report)
    }

    async fn load(&self) -> Result<(), Failure> {
        if !self.navigate().await? {
            self.report.borrow_mut().is_settled = true;
            return Ok(());
        }
        let (mut probe, mut is_settled) = self.settle_afresh().await?;
        self.report.borrow_mut().is_blank = probe.is_blank;
        self.take_screenshot().await;
        if is_settled && probe.overlay.is_none() && self.import_modules().await? {
            (probe, is_settled) = settling::settle(self.session, &self.seen).await?;
            // A module that needs a new dependency makes Vite reload the page.
            if self.seen.borrow().network.is_outdated {
                self.settle_afresh().await?;
            }
            if self.import_modules().await? {
                (probe, is_settled) = settling::settle(self.session, &self.seen).await?;
            }
        }
        let mut seen = self.seen.borrow_mut();
        let overlay = probe.overlay.filter(|overlay| !overlay.is_vague || seen.faults.is_empty());
        seen.add(overlay.map(overlay_fault));
        self.report.borrow_mut().is_settled = is_settled;
        Ok(())
    }

    /// False if there is no page to look at, for a reason that has been observed.
    async fn navigate(&self) -> Result<bool, Failure> {
        let url = &self.request.url;
        // Dev servers sign their own certificates.
        let trust = json!({"ignore": url.starts_with("https:")});
        self.session.tell("Security.setIgnoreCertificateErrors", trust);
        let answer = self.session.call("Page.navigate", json!({"url": url})).await?;
        let seen = self.seen.borrow();
        match text(&answer["errorText"]) {
            "" => Ok(true),
            _ if seen.left_for.is_some() || !seen.faults.is_empty() => Ok(false),
            cause => Err(Failure::Refused(format!("the browser cannot load {url}: {cause}"))),
        }
    }

    /// Lets the page settle, and reloads it if what it shows may be from before the edit.
    async fn settle_afresh(&self) -> Result<(Probe, bool), Failure> {
        let mut has_doubted_overlay = false;
        loop {
            let (probe, is_settled) = settling::settle(self.session, &self.seen).await?;
            {
                let mut seen = self.seen.borrow_mut();
                let doubts_overlay = !has_doubted_overlay
                    && probe.overlay.as_ref().is_some_and(|overlay| overlay.may_be_stale)
                    && seen.network.answered.values().all(|&status| status < 500);
                if !(doubts_overlay || seen.network.is_outdated) || seen.reloads >= MAX_RELOADS {
                    return Ok((probe, is_settled));
                }
                has_doubted_overlay |= doubts_overlay;
                seen.document.iter_mut().for_each(|document| document.is_parsed = false);
            }
            self.session.tell("Page.reload", json!({}));
        }
    }

    /// Whether there was any module that the page had not loaded.
    async fn import_modules(&self) -> Result<bool, Failure> {
        let mut has_imported = false;
        for url in &self.request.also_import {
            if self.seen.borrow().network.has_requested_script(url) {
                continue;
            }
            has_imported = true;
            let expression = format!("import({}).then(() => {{}})", Value::from(url.as_str()));
            let params = json!({"expression": expression, "awaitPromise": true});
            match self.session.call("Runtime.evaluate", params).await {
                Ok(answer) if answer["exceptionDetails"].is_object() => {
                    let mut fault = console::exception(&answer["exceptionDetails"], &self.origins);
                    fault.iter_mut().for_each(|it| it.frames.push(Frame::whole_file(url)));
                    self.seen.borrow_mut().add(fault);
                }
                Ok(_) | Err(Failure::Refused(_)) => {}
                Err(Failure::Gone) => return Err(Failure::Gone),
            }
        }
        Ok(has_imported)
    }

    async fn take_screenshot(&self) {
        let write = async |path: &Path| {
            let answer = self.session.call("Page.captureScreenshot", json!({})).await.ok()?;
            files::write(path, BASE64_STANDARD.decode(text(&answer["data"])).ok()?).ok()
        };
        if let Some(path) = &self.request.screenshot {
            let is_written = write(path).await.is_some();
            self.report.borrow_mut().has_screenshot = is_written;
        }
    }

    /// Gathers what only a page with a fault needs, since the debugger would slow down any other.
    async fn explain(&self) {
        for (request, body) in self.bodies.take() {
            let cause = body.await.ok().flatten().and_then(|body| server_error::cause(&body));
            let mut seen = self.seen.borrow_mut();
            if let Some((fault, cause)) =
                seen.faults.iter_mut().find(|it| it.id == request).zip(cause)
            {
                (fault.message, fault.frames) = cause;
            }
        }
        if self.seen.borrow().frames().next().is_some() {
            // The debugger begins by listing every script with its source map.
            let _ = self.session.call("Debugger.enable", json!({})).await;
        }
        if !self.report.borrow().has_screenshot {
            self.take_screenshot().await;
        }
    }

    /// The debugger cannot be turned on while a script runs, so the page is run again with it on.
    async fn locate_hang(&self) -> Vec<Frame> {
        self.session.tell("Runtime.terminateExecution", json!({}));
        let _ = self.session.call("Debugger.enable", json!({})).await;
        self.session.tell("Page.reload", json!({}));
        settling::until_hung(self.session, HANG_TIME / 6).await;
        self.seen.borrow_mut().paused_at = None;
        self.session.tell("Debugger.pause", json!({}));
        loop {
            sleep(Duration::from_millis(10)).await;
            if let Some(frames) = self.seen.borrow_mut().paused_at.take() {
                return frames;
            }
        }
    }
}

fn overlay_fault(Overlay { message, location, stack, .. }: Overlay) -> RawFault {
    let named = (!location.is_empty()).then(|| Frame::parse(&location));
    let frames = named.into_iter().chain(parse_stack(&stack)).collect();
    RawFault::new(FaultKind::Overlay, &message, frames)
}
