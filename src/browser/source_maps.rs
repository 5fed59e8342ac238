//! Turns places in served scripts into places in the files that people wrote.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, stream::FuturesUnordered};
use oxc_sourcemap::SourceMap;
use percent_encoding::percent_decode_str;
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout_at},
};

use super::{
    origins::{Origins, is_http, resolve},
    report::Place,
    stack::{Frame, source_path},
};
use crate::http;

const MAX_MAP_BYTES: usize = 64 << 20;

/// The URL of each script's map, by the URL of the script. An inline map has a `data:` URL.
pub type MapUrls = HashMap<String, String>;

/// The frames that have been looked up. One that has no counterpart in a source is `None`.
pub struct Mapped(Vec<(Frame, Option<Place>)>);

impl Mapped {
    pub async fn look_up(
        frames: &[&Frame],
        maps: &MapUrls,
        origins: &Origins,
        deadline: Instant,
    ) -> Self {
        let mut by_script = HashMap::<&str, Vec<Frame>>::new();
        // The maps of libraries are the largest, and say nothing about the project's files.
        for &frame in frames.iter().filter(|it| !it.url.contains("node_modules")) {
            // Without a map, a module of webpack has its file's name and the lines of compiled code.
            let needs_map = maps.contains_key(&frame.url)
                || frame.url.starts_with("webpack")
                || is_excerpt(&frame.url);
            if frame.position.is_some() && needs_map {
                by_script.entry(&frame.url).or_default().push(frame.clone());
            }
        }
        let mut mapped = Vec::new();
        let mut lookups: FuturesUnordered<_> = by_script
            .iter()
            .map(|(script, frames)| look_up_in(script, maps, frames.clone(), origins))
            .collect();
        while let Ok(Some(found)) = timeout_at(deadline, lookups.next()).await {
            mapped.extend(found.into_iter().flatten());
        }
        // Where a map could not be read, the script's own line numbers would mislead.
        let without_line = |frame: &Frame| Some(Frame::whole_file(&frame.url).unmapped());
        mapped.extend(by_script.values().flatten().map(|it| (it.clone(), without_line(it))));
        Self(mapped)
    }

    pub fn place(&self, frame: &Frame) -> Option<Place> {
        match self.0.iter().find(|(known, _)| known == frame) {
            Some((_, place)) => place.clone(),
            None => Some(frame.unmapped()),
        }
    }
}

/// Astro cuts a `<script>` out of its page, and counts lines from the start of that.
fn is_excerpt(script: &str) -> bool {
    script.contains("?astro&type=script")
}

async fn look_up_in(
    script: &str,
    maps: &MapUrls,
    frames: Vec<Frame>,
    origins: &Origins,
) -> Option<Vec<(Frame, Option<Place>)>> {
    let reference = maps.get(script).filter(|_| !is_excerpt(script))?;
    let (base, json) = match reference.strip_prefix("data:") {
        Some(data) => (script.to_owned(), decode_data(data)?),
        None => {
            let url = Some(resolve(script, reference)).filter(|url| origins.is_own(url))?;
            let json = http::get(&url.parse().ok()?).await.ok()?.body(MAX_MAP_BYTES).await;
            (url, json)
        }
    };
    spawn_blocking(move || translate(&String::from_utf8_lossy(&json), &base, frames)).await.ok()?
}

fn decode_data(data: &str) -> Option<Vec<u8>> {
    match data.split_once(',')? {
        (kind, content) if kind.ends_with(";base64") => BASE64_STANDARD.decode(content).ok(),
        (_, content) => Some(percent_decode_str(content).collect()),
    }
}

/// `base` is the URL from which the map's relative names start.
fn translate(json: &str, base: &str, frames: Vec<Frame>) -> Option<Vec<(Frame, Option<Place>)>> {
    let map = SourceMap::from_json_string(json).ok()?;
    let lines = map.generate_lookup_table();
    let place = |frame: &Frame| {
        let (line, column) = frame.position?;
        let token = map.lookup_token_approx(&lines, line.checked_sub(1)?, column.max(1) - 1)?;
        let name = map.get_source(token.get_source_id()?)?;
        let name = match map.get_source_root().filter(|root| !root.is_empty()) {
            Some(root) => format!("{}/{name}", root.trim_end_matches('/')),
            None => name.to_owned(),
        };
        Some(Place {
            source: source_path(&if is_http(base) { resolve(base, &name) } else { name }),
            line: Some(token.get_src_line().saturating_add(1)),
            column: Some(token.get_src_col().saturating_add(1)),
        })
    };
    Some(frames.into_iter().map(|frame| (frame.clone(), place(&frame))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_found_in_a_section_of_a_map_and_named_from_the_root_of_the_server() {
        let json = r#"{"version": 3, "sections": [{"offset": {"line": 10, "column": 0}, "map":
            {"version": 3, "sources": ["../src/a.ts"], "names": [], "mappings": "AAAA,IAEE"}}]}"#;
        let frames = ["http://h/out/a.js:11:6", "http://h/out/a.js:2:1"].map(Frame::parse);
        let found = translate(json, "http://h/out/a.js.map", frames.into()).expect("a valid map");
        let place = Place { source: "/src/a.ts".into(), line: Some(3), column: Some(3) };
        assert_eq!(found.into_iter().map(|it| it.1).collect::<Vec<_>>(), [Some(place), None]);
    }
}
