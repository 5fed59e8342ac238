//! One small answer from the judgements of any number of tasks.

use std::cmp::Reverse;

use super::checker::Judgement;
use crate::{
    api::{CURSOR_SEPARATOR, Checked, Hint, Problem, Verdict},
    context::Call,
    diagnose,
    task::Name,
};

/// The first problems are the causes, and the rest often follow from them.
pub const MAX_PROBLEMS: usize = 10;
/// Past this, the evidence of further tasks is only counted.
const EVIDENCE_BYTES: usize = 160;

pub fn summarise(call: &Call, mut judgements: Vec<Judgement>) -> Checked {
    judgements.sort_by_key(|it| (Reverse(it.finding.verdict), it.task.clone()));
    let Some(verdict) = judgements.first().map(|it| it.finding.verdict) else {
        return Checked {
            verdict: Verdict::Unknown,
            problems: Vec::new(),
            evidence: Some("no service is running".into()),
            screenshot: None,
            pages: Vec::new(),
            secrets: Vec::new(),
            cursor: None,
            hint: Some(call.word(Hint::NoService)),
        };
    };
    let is_alone = judgements.len() == 1;
    let label = |task: &Name, text: &str| match is_alone {
        true => text.to_owned(),
        false => format!("{task}: {text}"),
    };
    let deciding = || judgements.iter().filter(|it| it.finding.verdict == verdict);
    let evidence = deciding().filter_map(|it| Some(label(&it.task, it.finding.evidence.as_ref()?)));
    let hint =
        deciding().find_map(|it| Some(label(&it.task, &call.word(it.finding.hint.clone()?))));

    // Every task gets to show its cause, however many problems another has.
    let share = (MAX_PROBLEMS / deciding().count()).max(1);
    let problems: Vec<_> = deciding()
        .flat_map(|it| it.finding.problems.iter().take(share).map(|problem| of(&it.task, problem)))
        .collect();
    let left_out = deciding().map(|it| it.finding.problems.len()).sum::<usize>() - problems.len();
    let overflow = (left_out > 0).then(|| call.word(Hint::MoreProblems(left_out)));
    let cursors: Vec<_> = judgements.iter().map(|it| it.cursor.to_string()).collect();
    Checked {
        verdict,
        problems,
        evidence: join(evidence.collect()),
        screenshot: judgements
            .iter()
            .find_map(|it| Some(it.screenshot.as_ref()?.to_string_lossy().into_owned())),
        pages: judgements.iter().flat_map(|it| it.pages.clone()).collect(),
        secrets: Vec::new(),
        cursor: Some(cursors.join(CURSOR_SEPARATOR)),
        hint: overflow.or(hint),
    }
}

fn join(parts: Vec<String>) -> Option<String> {
    let mut parts = parts.into_iter().peekable();
    let mut text = parts.next()?;
    while let Some(part) = parts.next_if(|part| text.len() + part.len() <= EVIDENCE_BYTES) {
        text = format!("{text}; {part}");
    }
    Some(match parts.count() {
        0 => text,
        more => format!("{text}; {more} more"),
    })
}

pub fn of(task: &Name, problem: &diagnose::Problem) -> Problem {
    let diagnose::Problem { message, file, line, column, count } = problem.clone();
    Problem { task: task.to_string(), message, file, line, column, count }
}
