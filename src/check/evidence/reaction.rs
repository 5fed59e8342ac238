//! Evidence from what a task printed in reaction to an edit, before anything was requested.
//!
//! A builder that no recogniser knows may fail and go on serving its last good build, so that every
//! request succeeds. All that shows of it is a line about the edited file, followed by an error.

use std::{collections::VecDeque, sync::LazyLock, time::Duration};

use regex::Regex;

use super::{Context, Evidence, Source};
use crate::{check::edits::Edit, diagnose::Problem, task::Timestamp};

/// Output after a pause this long is no longer part of the reaction.
const PAUSE: Duration = Duration::from_secs(2);
const STORING_DELAY: Duration = Duration::from_millis(50);

static REQUEST: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?-u)\b(?:GET|HEAD|POST|PUT|PATCH|DELETE) /"));
static FRAME: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?-u)\s\s(?:at|from|File) "#));
static EXCEPTION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?-u:\b\w*)(?:Error|Exception): \S.*"));
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?-u)(?:^|[\s\[])(?:ERROR\b|(?:[Ee]rror|FATAL|[Ff]atal):|(?:FAILED|[Ff]ailed)\b)")
});
static HARMLESS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i-u)\bwarn|\bdeprecat|\b0 failed|failed: 0\b|\bconsole\."));

pub struct Reaction<'a> {
    /// The task's latest lines, with their times.
    pub lines: &'a VecDeque<(Timestamp, String)>,
    /// When the check made its first request, or else now.
    pub until: Timestamp,
    /// When the youngest of its servers started. One that is younger than an edit has no older build.
    pub server_started_at: Option<Timestamp>,
    pub ignored: Option<Regex>,
}

impl Source for Reaction<'_> {
    fn evidence(&self, context: &Context) -> Vec<Evidence> {
        let timeline = &context.diagnosis.timeline;
        // A known marker has the last word on the edits before it.
        let judged_until = timeline.ended.max(self.server_started_at);
        let edits = context.edits.after(context.settled_until);
        let mut open = edits.filter(|edit| Some(edit.at) > judged_until);
        let Some((edit, lines)) = open.find_map(|it| Some((it, self.to(it, timeline.began)?)))
        else {
            return Vec::new();
        };
        let is_noise = |line: &str| {
            HARMLESS.is_match(line) || self.ignored.as_ref().is_some_and(|it| it.is_match(line))
        };
        let mut lines = lines.into_iter().filter(|line| !is_noise(line));
        let exception = lines.clone().find_map(|line| Some(EXCEPTION.find(line)?.as_str()));
        let message = exception.or_else(|| lines.find(|line| ERROR.is_match(line)));
        let fault = message.map(|message| Evidence::Fault {
            problems: vec![Problem {
                file: Some(edit.path.to_string_lossy().into_owned()),
                ..Problem::plain(message)
            }],
            seen: Some(
                "printed on taking up the edit; an earlier build may still be served".into(),
            ),
        });
        Vec::from_iter(fault)
    }
}

impl Reaction<'_> {
    /// The lines from the first sign that the task has noticed `edit`, if there is one.
    fn to(&self, edit: &Edit, build_began: Option<Timestamp>) -> Option<Vec<&str>> {
        let name = edit.path.file_name()?.to_str()?;
        let is_sign = |(at, line): &(Timestamp, String)| {
            // An error that was printed just before the edit may have been stored just after it.
            let may_be_old = EXCEPTION.is_match(line) && at.since(edit.at) < STORING_DELAY;
            Some(*at) == build_began
                || (!may_be_old
                    && line.contains(name)
                    && !REQUEST.is_match(line)
                    && !FRAME.is_match(line))
        };
        let later = self.lines.iter().filter(|(at, _)| (edit.at..self.until).contains(at));
        let mut lines = later.skip_while(|line| !is_sign(line)).peekable();
        let mut last_at = lines.peek()?.0;
        let is_part = |(at, line): &&(Timestamp, String)| {
            at.since(std::mem::replace(&mut last_at, *at)) < PAUSE && !REQUEST.is_match(line)
        };
        Some(lines.take_while(is_part).map(|(_, line)| line.as_str()).collect())
    }
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}
