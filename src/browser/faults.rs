//! Faults as they are seen, before their places have gone through source maps.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    report::{Fault, FaultKind},
    source_maps::Mapped,
    stack::Frame,
};

/// A page in a loop can raise any number.
const MAX_KEPT: usize = 200;
const MAX_MESSAGE_CHARS: usize = 300;

#[derive(Debug, Clone)]
pub struct RawFault {
    pub kind: FaultKind,
    pub message: String,
    pub frames: Vec<Frame>,
    /// The browser's id of the exception or the request.
    pub id: String,
}

impl RawFault {
    pub fn new(kind: FaultKind, message: &str, frames: Vec<Frame>) -> Self {
        Self { kind, message: one_line(message), frames, id: String::new() }
    }

    pub fn with_id(self, id: impl ToString) -> Self {
        Self { id: id.to_string(), ..self }
    }

    pub fn add_to(self, faults: &mut Vec<Self>) {
        if faults.len() < MAX_KEPT {
            faults.push(self);
        }
    }
}

/// The first line, with the second if the first only introduces it.
pub fn one_line(message: &str) -> String {
    /// Colours, and the query by which Vite tells a module's versions apart.
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-9;]*m|\?t=[0-9]{10,}").expect("the pattern is valid")
    });
    let message = NOISE.replace_all(message, "");
    let mut lines = message.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut line = lines.next().unwrap_or_default().to_owned();
    if line.ends_with(':')
        && let Some(next) = lines.next().filter(|next| !next.starts_with("at "))
    {
        line = format!("{line} {next}");
    }
    match line.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// Each distinct fault once, less those that only repeat another.
pub fn finish(raw: &[RawFault], mapped: &Mapped) -> Vec<Fault> {
    let mut faults = Vec::<Fault>::new();
    for fault in raw.iter().filter(|fault| !raw.iter().any(|other| repeats(fault, other))) {
        let places: Vec<_> = fault.frames.iter().filter_map(|it| mapped.place(it)).collect();
        let is_same = |it: &&mut Fault| {
            (&it.kind, &it.message, it.places.first())
                == (&fault.kind, &fault.message, places.first())
        };
        match faults.iter_mut().find(is_same) {
            Some(same) => same.count += 1,
            None => {
                let (kind, message) = (fault.kind.clone(), fault.message.clone());
                faults.push(Fault { kind, message, places, count: 1 });
            }
        }
    }
    faults
}

fn repeats(fault: &RawFault, other: &RawFault) -> bool {
    match (&fault.kind, &other.kind) {
        (FaultKind::Exception | FaultKind::Overlay, FaultKind::ScriptFailed) => {
            fault.message.contains("Failed to fetch dynamically imported module")
        }
        (FaultKind::Exception, FaultKind::Overlay) => is_build_error(fault, other),
        (FaultKind::Overlay, FaultKind::Exception) => {
            other.message.contains(&fault.message)
                && !other.frames.is_empty()
                && !is_build_error(other, fault)
        }
        _ => false,
    }
}

/// A bundler also throws the error that its overlay shows: Next with only the place for a message,
/// and webpack with no line.
fn is_build_error(exception: &RawFault, overlay: &RawFault) -> bool {
    overlay.frames.first().is_some_and(|place| {
        (exception.frames.is_empty() && exception.message.contains(&place.url))
            || ["Module parse failed", "Module build failed", "Cannot find module"]
                .iter()
                .any(|words| exception.message.contains(words))
    })
}
