//! One task's output and news, as entries to print.

use std::time::Duration;

use bytesize::ByteSize;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::source::Source;
use crate::{
    cli::tasks::Session,
    error::Result,
    logs::{Cursor, strip_escapes},
    store::Record,
    supervisor::{LogPage, Logs, Task},
    task::{State, Timestamp},
};

/// Long enough for a line that is written in pieces to get its end.
const PROMPT_DELAY: Duration = Duration::from_millis(250);
const LINES_AT_ONCE: u32 = 1000;

pub struct Entry {
    pub name: String,
    pub at: Timestamp,
    pub content: Content,
}

pub enum Content {
    Line(String),
    /// A later line gives it again, whole.
    Unfinished(String),
    State(Box<Task>),
    /// About the output, such as that some is missing.
    Remark(String),
}

pub struct Feed {
    source: Source,
    /// Moves on with every page.
    request: Logs,
    /// The task as the reader last heard of it.
    known: Option<Task>,
    has_more: bool,
    unfinished: Option<String>,
}

impl Feed {
    pub async fn open(session: &Session<'_>, request: Logs) -> Self {
        let source = Source::open(&session.supervisor, &session.caller, &request).await;
        Self { source, request, known: None, has_more: false, unfinished: None }
    }

    /// Leaves out news that the reader has had already.
    pub fn knowing(self, known: Option<Task>) -> Self {
        Self { known, ..self }
    }

    pub fn name(&self) -> &str {
        &self.request.name
    }

    pub fn known(&self) -> Option<&Task> {
        self.known.as_ref()
    }

    /// Takes up a task that was started again after its end.
    pub async fn reopen(&mut self, session: &Session<'_>, record: &Record) {
        let cursor = self.request.cursor.as_deref().and_then(|text| text.parse::<Cursor>().ok());
        if !cursor.is_some_and(|cursor| cursor.belongs_to(&record.log)) {
            // It was purged, and its runs count from 1 again.
            (self.request.cursor, self.known) = (None, None);
        }
        self.source = Source::open(&session.supervisor, &session.caller, &self.request).await;
    }

    /// The next page: at first the last lines, and from then on what follows them.
    pub async fn read(&mut self) -> Result<Vec<Entry>> {
        let page = self.source.page(&self.request).await?;
        let mut entries = self.entries(&page);
        if self.request.tail == Some(0) {
            entries.clear();
        }
        (self.has_more, self.unfinished) = (page.more, page.unfinished);
        (self.request.cursor, self.request.tail) = (page.cursor, Some(LINES_AT_ONCE));
        Ok(entries)
    }

    /// The first page of a feed that will be followed.
    pub async fn begin(&mut self) -> Result<Vec<Entry>> {
        let is_tail = self.request.cursor.is_none();
        let mut entries = self.read().await?;
        if is_tail && self.request.cursor.is_some() {
            let next = self.read().await?;
            // The last lines take in an unfinished one, which will come again when it is whole.
            entries.pop_if(|entry| match &entry.content {
                Content::Line(text) => Some(strip_escapes(text.as_bytes())) == self.unfinished,
                _ => false,
            });
            entries.extend(next);
        }
        entries.extend(self.news().await?);
        Ok(entries)
    }

    /// Sends all that follows, until the task is over for good or nobody listens.
    pub async fn follow(&mut self, printer: &mpsc::Sender<Vec<Entry>>) -> Result<()> {
        let (mut shown, mut due) = (None, None);
        while self.has_more || self.known.as_ref().is_some_and(|task| task.state.is_active()) {
            let prompt = self.unfinished.clone().filter(|it| Some(it) != shown.as_ref());
            due = prompt.as_ref().and(due.or_else(|| Some(Instant::now() + PROMPT_DELAY)));
            let entries = match prompt.zip(due) {
                Some((text, at)) if at <= Instant::now() => {
                    (shown, due) = (Some(text.clone()), None);
                    vec![self.entry(Timestamp::now(), Content::Unfinished(text))]
                }
                _ => self.next(due).await?,
            };
            if entries.iter().any(|entry| matches!(entry.content, Content::Line(_))) {
                (shown, due) = (None, None);
            }
            if !entries.is_empty() && printer.send(entries).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Waits for a change, at the longest until `limit`.
    async fn next(&mut self, limit: Option<Instant>) -> Result<Vec<Entry>> {
        if !self.has_more {
            let changed = self.source.changed(&self.request);
            match limit {
                Some(limit) => timeout_at(limit, changed).await.unwrap_or(Ok(()))?,
                None => changed.await?,
            }
        }
        let mut entries = self.read().await?;
        entries.extend(self.news().await?);
        entries.sort_by_key(|entry| entry.at);
        Ok(entries)
    }

    /// The states that are worth a word, once the output before them has been read.
    async fn news(&mut self) -> Result<Vec<Entry>> {
        let mut news = Vec::new();
        if self.has_more {
            return Ok(news);
        }
        let first_run = self.known.as_ref().and_then(|task| task.run);
        for task in self.source.states(&self.request, first_run).await? {
            let before = self.known.as_ref().filter(|it| it.run == task.run).map(|it| it.state);
            let is_news = match (before, task.state) {
                (_, State::Declared | State::Starting | State::Stopping) => false,
                // The run's end was told with its backoff.
                (Some(State::Backoff), state) => state == State::Stopped,
                (before, state) => before != Some(state),
            };
            if is_news {
                let ended_at = task.ended_at.clone().and_then(|at| at.try_into().ok());
                let at = ended_at.unwrap_or_else(Timestamp::now);
                news.push(self.entry(at, Content::State(Box::new(task.clone()))));
            }
            self.known = Some(task);
        }
        Ok(news)
    }

    fn entries(&self, page: &LogPage) -> Vec<Entry> {
        let text = page.output.as_deref().unwrap_or_default();
        let mut at = self.split_time(text).0.unwrap_or_else(Timestamp::now);
        let gap =
            page.skipped_bytes.map(|bytes| format!("{} is no longer on disk", ByteSize(bytes)));
        let cut = page.truncated.then(|| "some output is cut or left out".to_owned());
        let remarks = [gap, cut, page.hint.clone()].into_iter().flatten();
        let mut entries: Vec<_> = remarks.map(|it| self.entry(at, Content::Remark(it))).collect();
        for line in text.split('\n').filter(|_| !text.is_empty()) {
            let (time, line) = self.split_time(line);
            // Sorting must never swap two lines of one task, whatever the clock did.
            at = time.map_or(at, |time| time.max(at));
            entries.push(self.entry(at, Content::Line(line.to_owned())));
        }
        entries
    }

    fn split_time<'a>(&self, line: &'a str) -> (Option<Timestamp>, &'a str) {
        let split = line.split_once(' ').filter(|_| self.request.timestamps);
        let timed = split.and_then(|(time, rest)| Some((time.to_owned().try_into().ok()?, rest)));
        timed.map_or((None, line), |(time, rest)| (Some(time), rest))
    }

    pub fn remark(&self, text: String) -> Entry {
        self.entry(Timestamp::now(), Content::Remark(text))
    }

    fn entry(&self, at: Timestamp, content: Content) -> Entry {
        Entry { name: self.request.name.clone(), at, content }
    }
}
