//! Access logs.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "requests",
    kind: ToolKind::Builder,
    rules: &[
        rule(RequestOk, r#"\b(?<title>(?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s"?]*)(?<query>[^\s"]*)(?: HTTP/[\d.]+)?"? (?<message>2\d\d|30\d)\b"#),
        rule(ServerError, r#"\b(?<title>(?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s"?]*)(?<query>[^\s"]*)(?: HTTP/[\d.]+)?"? (?<message>5\d\d)\b"#),
        rule(RequestOk, r"^[\d:]+ \[(?<message>[23]\d\d)\] (?<title>(?:[A-Z]+ )?/\S*) \d+ms$"),
        rule(ServerError, r"^[\d:]+ \[(?<message>5\d\d)\] (?<title>(?:[A-Z]+ )?/\S*) \d+ms$"),
        rule(ClientError, r#"\b(?<title>(?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s"?]*)(?<query>[^\s"]*)(?: HTTP/[\d.]+)?"? 4\d\d\b"#),
        rule(ClientError, r"^[\d:]+ \[4\d\d\] (?<title>(?:[A-Z]+ )?/\S*) \d+ms$"),
        rule(Benign, r#"\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /\S*(?: HTTP/[\d.]+)?"? \d\d\d\b"#),
    ],
};
