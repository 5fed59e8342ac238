//! The page's files.

use std::sync::Arc;

use axum::{Router, http::header, routing::get};

use super::App;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

#[rustfmt::skip]
const FILES: &[(&str, &str)] = files![
    "index.html", "icon.svg", "base.css", "list.css", "detail.css", "log.css",
    "main.js", "actions.js", "api.js", "detail.js", "dom.js", "events.js", "format.js", "keys.js",
    "list.js", "log.js", "lines.js", "problems.js",
    "route.js", "sign-in.js", "sparkline.js", "styles.js", "usage.js",
];

pub fn routes() -> Router<Arc<App>> {
    FILES.iter().fold(Router::new(), |router, &(name, text)| {
        let (path, media_type) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("css") => (name, "text/css; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        let answer = move || async move { ([(header::CONTENT_TYPE, media_type)], text) };
        router.route(&format!("/{path}"), get(answer))
    })
}
