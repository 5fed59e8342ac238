//! Access logs.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "requests",
    nature: Nature::Builder,
    rules: &[
        rule(Served, r#"\b(?<title>(?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s"?]*)[^\s"]*(?: HTTP/[\d.]+)?"? (?<message>2\d\d|30\d)\b"#),
        rule(Refused, r#"\b(?<title>(?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s"?]*)[^\s"]*(?: HTTP/[\d.]+)?"? (?<message>5\d\d)\b"#),
        rule(Served, r"^[\d:]+ \[(?<message>[23]\d\d)\] (?<title>(?:[A-Z]+ )?/\S*) \d+ms$"),
        rule(Refused, r"^[\d:]+ \[(?<message>5\d\d)\] (?<title>(?:[A-Z]+ )?/\S*) \d+ms$"),
        rule(Declined, r#"\b(?<title>(?:GET|HEAD|POST|PUT|PATCH|DELETE) /[^\s"?]*)[^\s"]*(?: HTTP/[\d.]+)?"? 4\d\d\b"#),
        rule(Declined, r"^[\d:]+ \[4\d\d\] (?<title>(?:[A-Z]+ )?/\S*) \d+ms$"),
        rule(Benign, r#"\b(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) /\S*(?: HTTP/[\d.]+)?"? \d\d\d\b"#),
    ],
};
