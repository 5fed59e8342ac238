//! What the browser is asked to load, and what it saw.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PageRequest {
    pub url: String,
    /// Projects share no cookies or storage.
    pub project: PathBuf,
    /// Such as `http://localhost:5173`. The page may navigate to these and to no others.
    pub own_origins: Vec<String>,
    /// The loopback ports of the project's servers, whose 5xx is a fault under any loopback name.
    pub project_ports: Vec<u16>,
    /// URLs of modules to import once the page has settled, unless it has loaded them itself.
    pub also_import: Vec<String>,
    /// Where to write a PNG of the page.
    pub screenshot: Option<PathBuf>,
    /// For everything, the start of the browser included.
    pub time_limit: Duration,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PageReport {
    /// False if the time ran out while the page was loading, with no fault that explains that.
    pub is_settled: bool,
    /// The foreign URL to which the page tried to navigate, as for a sign-in.
    pub left_for: Option<String>,
    /// The page has no text and nothing else to see.
    pub is_blank: bool,
    /// Each distinct fault once, in the order of arrival.
    pub faults: Vec<Fault>,
    /// The `Error` objects that were passed to `console.error`. They may explain a blank page.
    pub logged_errors: Vec<Fault>,
    /// The page's requests to the project's servers, such as `("GET /api/items", 200)`.
    pub answered: Vec<(String, u16)>,
    /// Those that had no answer when the page did not settle, such as `GET /api/items`.
    pub unanswered: Vec<String>,
    /// A third party's script that did not load, and whose names the page may have missed.
    pub missing_script: Option<String>,
    /// Whether the screenshot that was asked for has been written.
    pub has_screenshot: bool,
}

impl PageReport {
    pub(super) fn has_hang(&self) -> bool {
        self.faults.iter().any(|fault| fault.kind == FaultKind::Hang)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// One line, in the page's own words.
    pub message: String,
    /// The stack, innermost first.
    pub places: Vec<Place>,
    pub count: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum FaultKind {
    /// An exception or a rejection that nothing caught.
    Exception,
    /// A script or a module that could not be loaded.
    ScriptFailed,
    /// A 5xx from one of the project's servers. `request` is such as `GET /api/items`.
    ServerError { request: String, status: u16 },
    /// A dev server's error overlay, or a framework's default error screen.
    Overlay,
    /// A script that does not return.
    Hang,
}

/// A place in a source file. Lines and columns count from 1.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// An absolute path, a path from the server's root, or a relative path as a bundler gave it.
    pub source: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

/// Why no browser looked at a page.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unavailable {
    NotInstalled,
    Failed(String),
}
