//! One tab, set up so that a page in it can be watched and cannot get out.

use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::cdp::{Event, Events, Failure, Session, text};

/// Runs in every page before the page's own scripts. The block keeps its names out of theirs.
const PAGE_SCRIPT: &str =
    concat!("{", include_str!("page/frameworks.js"), include_str!("page/probe.js"), "}");
const BLANK: &str = "about:blank";

pub struct Tab {
    /// Also the id of its main frame.
    pub id: String,
    pub session: Session,
    pub events: Events,
    browser: Session,
}

impl Tab {
    pub async fn open(browser: &Session, context: &str) -> Result<Self, Failure> {
        // Of the tabs in one window, only the foremost would be drawn.
        let target = json!({"url": BLANK, "browserContextId": context, "newWindow": true});
        let id = text(&browser.call("Target.createTarget", target).await?["targetId"]).to_owned();
        let (session, events) = browser.attach(&id).await?;
        // The two files are written as modules, and run as one script.
        let source = PAGE_SCRIPT.replace("\nexport ", "\n").replace("\nimport ", "\n// ");
        // A navigation may have to be refused, and the body of a 5xx is lost if the page ignores it.
        let paused = json!([
            {"resourceType": "Document", "requestStage": "Request"},
            {"resourceType": "Document", "requestStage": "Response"},
            {"resourceType": "Fetch", "requestStage": "Response"},
            {"resourceType": "XHR", "requestStage": "Response"},
        ]);
        let setup = [
            ("Inspector.enable", json!({})),
            ("Page.enable", json!({})),
            ("Page.addScriptToEvaluateOnNewDocument", json!({"source": source})),
            ("Runtime.enable", json!({})),
            ("Log.enable", json!({})),
            ("Performance.enable", json!({})),
            ("Network.enable", json!({"maxPostDataSize": 4096})),
            ("Network.setCacheDisabled", json!({"cacheDisabled": true})),
            ("Network.setBypassServiceWorker", json!({"bypass": true})),
            ("Fetch.enable", json!({"patterns": paused})),
            ("Emulation.setFocusEmulationEnabled", json!({"enabled": true})),
        ];
        try_join_all(setup.map(|(method, params)| session.call(method, params))).await?;
        Ok(Self { id, session, events, browser: browser.clone() })
    }

    /// Goes to a blank page, which ends all that the last one was doing.
    pub async fn leave(&mut self) -> Result<(), Failure> {
        let session = &self.session;
        session.tell("Debugger.disable", json!({}));
        session.call("Runtime.evaluate", json!({"expression": "sessionStorage.clear()"})).await?;
        session.tell("Page.navigate", json!({"url": BLANK}));
        let mut is_blank = false;
        loop {
            let event = self.events.recv().await.ok_or(Failure::Gone)?;
            unblock(session, &event, |_| false);
            match event.method.as_str() {
                "Page.frameNavigated" => is_blank = event.params["frame"]["url"] == BLANK,
                "Page.frameStoppedLoading" if is_blank => return Ok(()),
                _ => {}
            }
        }
    }

    /// Cookies stay, so that one request can sign in for the next.
    pub async fn clear_storage(&self, origins: &[String]) {
        const KINDS: &str = "local_storage,indexeddb,cache_storage,service_workers,file_systems";
        for origin in origins {
            let params = json!({"origin": origin, "storageTypes": KINDS});
            let _ = self.session.call("Storage.clearDataForOrigin", params).await;
        }
    }

    /// Returns once the tab is gone, so that no later page shares a process with one that hangs.
    pub async fn close(mut self) {
        // The browser forgets the command if the tab is just then moving to another document.
        while self.session.is_open() {
            self.browser.tell("Target.closeTarget", json!({"targetId": self.id}));
            let closing = async { while self.events.recv().await.is_some() {} };
            let _ = timeout(Duration::from_millis(600), closing).await;
        }
        // A tab that has crashed is still there.
        self.browser.tell("Target.closeTarget", json!({"targetId": self.id}));
    }
}

/// Answers an event for which the page is waiting: a dialog, or a request that was paused.
pub fn unblock(session: &Session, event: &Event, may_go_on: impl FnOnce(&Value) -> bool) {
    let params = &event.params;
    match event.method.as_str() {
        "Page.javascriptDialogOpening" => {
            // Agreeing to a `confirm` could delete something.
            let accept = params["type"] == "beforeunload";
            session.tell("Page.handleJavaScriptDialog", json!({"accept": accept}));
        }
        "Fetch.requestPaused" if may_go_on(params) => {
            session.tell("Fetch.continueRequest", json!({"requestId": params["requestId"]}));
        }
        "Fetch.requestPaused" => {
            let refusal = json!({"requestId": params["requestId"], "errorReason": "Aborted"});
            session.tell("Fetch.failRequest", refusal);
        }
        _ => {}
    }
}
