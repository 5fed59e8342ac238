//! All that the browser's events have said about one load.

use serde_json::Value;
use tokio::time::Instant;

use super::{
    cdp::{Event, items, text},
    console::{self, Logged},
    faults::RawFault,
    network::Network,
    origins::{Origins, path_of},
    report::FaultKind,
    source_maps::MapUrls,
    stack::Frame,
};

/// After this many, a page that reloads itself is in a loop, and its faults are kept.
pub const MAX_RELOADS: u32 = 3;
/// How the browser's log begins when it refuses a script that it has fetched.
const REFUSED_SCRIPT: [&str; 2] = ["Failed to load module script", "Refused to execute script"];

#[derive(Default)]
pub struct Observations {
    pub network: Network,
    pub faults: Vec<RawFault>,
    pub logged_errors: Vec<RawFault>,
    pub left_for: Option<String>,
    pub reloads: u32,
    /// The document that the tab shows, once one has come.
    pub document: Option<Document>,
    /// These two are known only once the debugger is on.
    pub map_urls: MapUrls,
    pub paused_at: Option<Vec<Frame>>,
    script_urls: std::collections::HashMap<String, String>,
}

pub struct Document {
    url: String,
    /// Its deferred scripts have run too.
    pub is_parsed: bool,
    pub has_loaded: bool,
    /// When one of its sockets last brought something, as a dev server's does with an error.
    pub message_at: Option<Instant>,
}

impl Observations {
    pub fn observe(
        &mut self,
        Event { method, params }: &Event,
        origins: &Origins,
        main_frame: &str,
    ) {
        match (method.as_str(), &mut self.document) {
            ("Page.frameNavigated", _) if params["frame"]["id"] == main_frame => {
                self.enter(&params["frame"]);
            }
            ("Page.domContentEventFired", Some(document)) => document.is_parsed = true,
            ("Page.loadEventFired", Some(document)) => document.has_loaded = true,
            // A navigation that was refused, or was a download, ends the parsing with neither event.
            ("Page.frameStoppedLoading", Some(document)) if params["frameId"] == main_frame => {
                (document.is_parsed, document.has_loaded) = (true, true);
            }
            ("Network.webSocketFrameReceived", Some(document)) => {
                document.message_at = Some(Instant::now());
            }
            ("Runtime.exceptionThrown", Some(_)) => {
                self.add(console::exception(&params["exceptionDetails"], origins));
            }
            // A rejection that is handled late was no fault after all.
            ("Runtime.exceptionRevoked", _) => {
                let id = params["exceptionId"].to_string();
                self.faults.retain(|fault| fault.id != id);
            }
            ("Runtime.consoleAPICalled", Some(_)) => match console::logged(params, origins) {
                Some(Logged::Fault(fault)) => fault.add_to(&mut self.faults),
                Some(Logged::Error(error)) => error.add_to(&mut self.logged_errors),
                None => {}
            },
            ("Log.entryAdded", Some(_)) => self.add(self.refused_script(&params["entry"], origins)),
            ("Debugger.scriptParsed" | "Debugger.scriptFailedToParse", _) => self.script(params),
            ("Debugger.paused", _) => {
                let frames = items(&params["callFrames"]).iter().filter_map(|frame| {
                    let url = self.script_urls.get(text(&frame["location"]["scriptId"]))?;
                    Frame::at(url, &frame["location"])
                });
                self.paused_at = Some(frames.collect());
            }
            (method, _) => {
                let event = method.strip_prefix("Network.").unwrap_or_default();
                let fault = self.network.observe(event, params, origins);
                self.add(fault);
            }
        }
    }

    pub fn add(&mut self, fault: Option<RawFault>) {
        fault.into_iter().for_each(|fault| fault.add_to(&mut self.faults));
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.faults.iter().chain(&self.logged_errors).flat_map(|fault| &fault.frames)
    }

    fn enter(&mut self, frame: &Value) {
        let (url, request) = (text(&frame["url"]), text(&frame["loaderId"]));
        // A fault that a reload does not bring back belonged to a dev server that was catching up.
        if self.document.as_ref().is_some_and(|document| document.url == url) {
            self.reloads += 1;
            if self.reloads <= MAX_RELOADS {
                self.faults.retain(|fault| fault.id == request);
                self.logged_errors.clear();
                self.network.forget_answers_but(request);
            }
        }
        self.network.leave_document(request);
        self.document = Some(Document {
            url: url.into(),
            is_parsed: false,
            has_loaded: false,
            message_at: None,
        });
    }

    fn refused_script(&self, entry: &Value, origins: &Origins) -> Option<RawFault> {
        let (message, url) = (text(&entry["text"]), text(&entry["url"]));
        let url = message.split('\'').nth(1).filter(|it| it.contains("://")).unwrap_or(url);
        let script = Frame::whole_file(url);
        let is_new = REFUSED_SCRIPT.iter().any(|start| message.starts_with(start))
            && origins.is_own(url)
            && !self.faults.iter().any(|fault| fault.frames.first() == Some(&script));
        let message = format!("GET {} answered with a type that is not a script's", path_of(url));
        is_new.then(|| RawFault::new(FaultKind::ScriptFailed, &message, vec![script]))
    }

    fn script(&mut self, script: &Value) {
        let (url, map) = (text(&script["url"]), text(&script["sourceMapURL"]));
        self.script_urls.insert(text(&script["scriptId"]).into(), url.into());
        if !map.is_empty() {
            self.map_urls.insert(url.into(), map.into());
        }
    }
}
