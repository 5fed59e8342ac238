//! Who has heard of the end of a run, and whom it concerns.

use super::{TaskDir, files};

const OWNER: &str = "owner";

impl TaskDir {
    /// Marks the end of `run`, and with it those of all earlier runs.
    pub fn mark(&self, mark: Mark, run: u32) {
        if !self.has_mark(mark, run) {
            let _ = files::replace(&self.path().join(mark.file()), run.to_string().as_bytes());
        }
    }

    pub fn has_mark(&self, mark: Mark, run: u32) -> bool {
        let text = files::read(&self.path().join(mark.file())).ok().flatten();
        text.and_then(|text| text.parse::<u32>().ok()).is_some_and(|marked| marked >= run)
    }

    /// Whether `run` concerns the conversation `asker`. It does, unless it is known to belong to
    /// another.
    pub fn belongs_to(&self, run: u32, starter: Option<&str>, asker: Option<&str>) -> bool {
        asker.is_none()
            || starter == asker
            || self.owner(run).as_deref().or(starter).is_none_or(|it| Some(it) == asker)
    }

    /// Records the conversation that started `run`. Some clients name it only to their hooks.
    pub fn set_owner(&self, run: u32, conversation: &str) {
        let _ =
            files::replace(&self.path().join(OWNER), format!("{run} {conversation}").as_bytes());
    }

    pub fn owner(&self, run: u32) -> Option<String> {
        let text = files::read(&self.path().join(OWNER)).ok()??;
        text.strip_prefix(&format!("{run} ")).map(str::to_owned)
    }
}

/// How a caller has learned of an end.
#[derive(Debug, Clone, Copy)]
pub enum Mark {
    /// Its output was read after it ended.
    Seen,
    /// Some caller had a notice of it.
    Notified,
}

impl Mark {
    fn file(self) -> &'static str {
        match self {
            Self::Seen => "seen",
            Self::Notified => "told",
        }
    }
}
