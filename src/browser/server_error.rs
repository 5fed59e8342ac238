//! Finds the cause in the body of a 5xx answer.

use std::{sync::LazyLock, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};

use regex::Regex;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    cdp::{Session, text},
    faults::one_line,
    stack::{Frame, parse_stack},
};

const CAUSE_KEYS: [&str; 5] = ["message", "detail", "error", "errors", "title"];

/// Reads the body of an answer that the browser has paused, and then lets the page have it.
pub async fn read(session: Session, paused_request: Value) -> Option<String> {
    let request = json!({"requestId": paused_request});
    let reading = session.call("Fetch.getResponseBody", request.clone());
    let answer = timeout(Duration::from_secs(5), reading).await;
    session.tell("Fetch.continueRequest", request);
    let answer = answer.ok()?.ok()?;
    match answer["base64Encoded"] == true {
        true => String::from_utf8(BASE64_STANDARD.decode(text(&answer["body"])).ok()?).ok(),
        false => Some(text(&answer["body"]).into()),
    }
}

/// The cause, if the body has a short one, and the stack, if it has one of JavaScript's.
pub fn cause(body: &str) -> Option<(String, Vec<Frame>)> {
    let text = match serde_json::from_str::<Value>(body) {
        Ok(json) => from_json(&json)?.to_owned(),
        Err(_) if body.trim_start().starts_with('<') => from_html(body)?,
        Err(_) => body.to_owned(),
    };
    let line = one_line(&text);
    let is_text = !line.is_empty() && !line.contains(|c: char| c.is_control() && c != '\t');
    is_text.then(|| (line, parse_stack(&text)))
}

fn from_json(json: &Value) -> Option<&str> {
    match json {
        Value::String(text) => Some(text),
        Value::Array(items) => from_json(items.first()?),
        _ => CAUSE_KEYS.iter().find_map(|key| from_json(json.get(key)?)),
    }
}

/// Debug pages name the exception in their title. Express's title is "Error", above a `<pre>`.
fn from_html(html: &str) -> Option<String> {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("<[^>]*>").expect("the pattern is valid"));
    let element = |name: &str| {
        let (_, rest) = html.split_once(&format!("<{name}"))?;
        Some(rest.split_once('>')?.1.split_once(&format!("</{name}>"))?.0)
    };
    let text = match element("title")? {
        "Error" => element("pre")?.replace("<br>", "\n"),
        title if title.contains("Error") || title.contains("Exception") => {
            let title = title.split("// Werkzeug").next()?;
            title.split_whitespace().collect::<Vec<_>>().join(" ")
        }
        // Any other is the title of the app's layout.
        _ => return None,
    };
    let entities = [
        ("&nbsp;", " "),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&#x27;", "'"),
        ("&amp;", "&"),
    ];
    let text = TAG.replace_all(&text, "").into_owned();
    Some(entities.iter().fold(text, |text, (entity, plain)| text.replace(entity, plain)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_in_json_text_and_debug_pages() {
        let express = "<html><title>Error</title><pre>TypeError: no &#39;id&#39;<br> &nbsp; \
            &nbsp;at file:///app/server.js:3:9</pre>";
        for (body, expected) in [
            (r#"{"error": true, "message": "no table"}"#, Some("no table")),
            (r#"{"errors": [{"message": "no field"}]}"#, Some("no field")),
            (r#"{"code": 7}"#, None),
            ("KeyError: 'id'\n\nmore", Some("KeyError: 'id'")),
            ("<title>KeyError: 1\n // Werkzeug Debugger</title>", Some("KeyError: 1")),
            ("<title>My shop</title>", None),
            (express, Some("TypeError: no 'id'")),
            ("", None),
        ] {
            assert_eq!(cause(body).map(|it| it.0).as_deref(), expected, "{body}");
        }
        let frames = cause(express).map(|it| it.1);
        assert_eq!(frames, Some(vec![Frame::parse("file:///app/server.js:3:9")]));
    }
}
