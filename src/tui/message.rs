//! What the terminal UI has to tell: a refusal, a hint or a verdict.

use std::time::{Duration, Instant};

use ratatui_core::{
    style::Stylize,
    text::{Line, Span},
};

use super::{target::Target, words};
use crate::{
    api::{BoardTask, Checked, Verdict},
    error::Error,
};

const PASSING_TIME: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Message {
    pub lines: Vec<Line<'static>>,
    /// The task whose next start makes the message untrue.
    pub about: Option<Target>,
    /// When it goes by itself.
    pub until: Option<Instant>,
}

impl Message {
    pub fn plain(text: &str) -> Self {
        Self { lines: text.lines().map(|line| line.to_owned().into()).collect(), ..Self::default() }
    }

    /// `text`, with `label` before its first line.
    pub fn labelled(label: Span<'static>, text: &str) -> Self {
        let mut message = Self::plain(text);
        message.lines.iter_mut().take(1).for_each(|line| line.spans.insert(0, label.clone()));
        message
    }

    /// For news of a moment, which would soon be untrue or in the way.
    pub fn passing(self) -> Self {
        Self { until: Some(Instant::now() + PASSING_TIME), ..self }
    }

    pub fn refusal(target: &Target, error: &Error) -> Self {
        let label = format!("{}: ", target.name).red().bold();
        Self { about: Some(target.clone()), ..Self::labelled(label, &error.message) }
    }

    pub fn hint(target: &Target, text: &str) -> Self {
        Self::labelled(format!("{}: ", target.name).bold(), text)
    }

    /// In full, what the header has room for only in part.
    pub fn details(BoardTask { task, problems, staleness, unmeasured, .. }: &BoardTask) -> Self {
        let fields = [
            ("about", task.description.clone()),
            ("command", Some(task.command.clone())),
            ("directory", Some(task.cwd.clone())),
            ("pid", task.pid.filter(|_| task.alive).map(|pid| pid.to_string())),
            ("reason", task.reason.clone()),
            ("waiting for", task.waiting_for.clone()),
            ("stale", staleness.as_ref().map(ToString::to_string)),
            ("not measured", unmeasured.clone()),
        ];
        let urls = words::urls(task).into_iter().map(|url| ("url", Some(url.clone())));
        let line = |(label, text): (&str, Option<String>)| {
            Some(Line::from(vec![format!("{label}: ").dim(), words::one_line(&text?).into()]))
        };
        let lines = fields.into_iter().chain(urls).filter_map(line);
        Self {
            lines: lines.chain(problems.iter().map(words::problem)).collect(),
            ..Self::default()
        }
    }

    pub fn verdict(target: &Target, checked: &Checked) -> Self {
        let verdict = match checked.verdict {
            Verdict::Ok => "ok".green(),
            Verdict::Unknown => "unknown".yellow(),
            Verdict::Broken => "broken".red(),
        };
        let evidence = checked.evidence.as_ref().map(|text| format!(": {text}").into());
        let headline =
            ["Check of ".into(), target.name.clone().bold(), ": ".into(), verdict.bold()];
        let mut lines = vec![Line::from_iter(headline.into_iter().chain(evidence))];
        lines.extend(checked.problems.iter().map(words::problem));
        lines.extend(checked.hint.as_deref().map(|hint| words::one_line(hint).into()));
        Self { lines, about: Some(target.clone()), until: None }
    }
}
