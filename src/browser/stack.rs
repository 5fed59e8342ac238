//! Stack frames as the browser gives them, and the paths that their URLs stand for.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use super::{
    cdp::{items, text},
    origins::{is_http, path_of, without_query},
    report::Place,
};

const MAX_FRAMES: usize = 20;

/// A place in a script as it was served. Lines and columns count from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub url: String,
    pub position: Option<(u32, u32)>,
}

impl Frame {
    pub fn whole_file(url: &str) -> Self {
        Self { url: url.into(), position: None }
    }

    /// From an object of the protocol that has a `lineNumber`, which counts from 0.
    pub fn at(url: &str, place: &Value) -> Option<Self> {
        let number = |key| u32::try_from(place[key].as_u64()? + 1).ok();
        let position = number("lineNumber").map(|line| (line, number("columnNumber").unwrap_or(1)));
        (!url.is_empty()).then(|| Self { url: url.into(), position })
    }

    /// From `file:line:column`, or from a file alone.
    pub fn parse(location: &str) -> Self {
        let with_position = || {
            let (rest, column) = location.rsplit_once(':')?;
            let (url, line) = rest.rsplit_once(':')?;
            Some(Self {
                url: url.into(),
                position: Some((line.parse().ok()?, column.parse().ok()?)),
            })
        };
        with_position().unwrap_or_else(|| Self::whole_file(location))
    }

    /// The place that this is if no source map says otherwise.
    pub fn unmapped(&self) -> Place {
        let (line, column) = self.position.unzip();
        Place { source: source_path(&self.url), line, column }
    }
}

/// The frames of an error's `stack`.
pub fn parse_stack(stack: &str) -> Vec<Frame> {
    let frames = stack.lines().filter_map(|line| {
        let call = line.trim().strip_prefix("at ")?;
        // A path may hold parentheses, as the route groups of Next do.
        let location = match call.strip_suffix(')') {
            Some(call) => call.split_once(" (")?.1,
            None => call.trim_start_matches("async "),
        };
        Some(Frame::parse(location))
    });
    let is_in_file = |frame: &Frame| frame.position.is_some() && !frame.url.contains("<anonymous>");
    frames.filter(is_in_file).take(MAX_FRAMES).collect()
}

/// The frames of the protocol's `StackTrace`.
pub fn call_frames(trace: &Value) -> Vec<Frame> {
    let frames = items(&trace["callFrames"]).iter();
    frames.filter_map(|frame| Frame::at(text(&frame["url"]), frame)).take(MAX_FRAMES).collect()
}

/// The path of the file that a script's URL, or a source map's name for a source, stands for.
pub fn source_path(url: &str) -> String {
    /// What bundlers put before a path, outermost first.
    static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
        let prefixes = [
            r"(?:about|rsc)://React/[^/]+/",
            r"file://",
            r"webpack(?:-internal)?://[^/]*/(?:\([a-z-]+\)/)?",
            r"turbopack:///?",
            r"\[project\]/",
            r"\./",
        ];
        let pattern = prefixes.map(|prefix| format!("(?:{prefix})?")).concat();
        Regex::new(&format!("^{pattern}")).expect("the pattern is valid")
    });
    let path = if is_http(url) { path_of(url) } else { without_query(url) };
    let path = percent_decode_str(path).decode_utf8_lossy();
    let path = PREFIX.replace(&path, "");
    path.find("/@fs/").map_or(&*path, |at| &path[at + "/@fs".len()..]).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_gives_the_frames_that_are_in_files() {
        let stack = "Error: at home:1:2\n    at Array.map (<anonymous>)\n    \
            at Page (webpack-internal:///(app-pages-browser)/./app/(shop)/page.js:4:9)\n    \
            at eval (eval at run (http://h/a.js:1:1), <anonymous>:1:1)\n    \
            at async http://localhost:5173/src/my%20app.ts?t=17:2:3";
        let places = parse_stack(stack).into_iter().map(|frame| frame.unmapped());
        let places: Vec<_> = places.map(|it| (it.source, it.line, it.column)).collect();
        let expected = [("app/(shop)/page.js", 4, 9), ("/src/my app.ts", 2, 3)];
        assert_eq!(places, expected.map(|it| (it.0.to_owned(), Some(it.1), Some(it.2))));
    }

    #[test]
    fn a_source_loses_what_bundlers_add() {
        for (url, path) in [
            ("http://localhost:1/_nuxt/@fs/home/a/x.vue?vue&type=script", "/home/a/x.vue"),
            ("file:///home/a/app/%5Bid%5D/page.js", "/home/a/app/[id]/page.js"),
            ("turbopack:///[project]/app/page.js", "app/page.js"),
            ("webpack://shop/./src/a.js?1234", "src/a.js"),
            ("about://React/Server/file:///home/a/b.js?3", "/home/a/b.js"),
        ] {
            assert_eq!(source_path(url), path);
        }
    }
}
