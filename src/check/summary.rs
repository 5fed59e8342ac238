//! One small answer from the judgements of any number of tasks.

use std::cmp::Reverse;

use super::judgement::Judgement;
use crate::{
    api::{CURSOR_SEPARATOR, Checked, Hint, Problem, Verdict},
    context::Call,
    diagnose,
    task::Name,
};

/// The first problems are the causes, and the rest often follow from them.
const MAX_PROBLEMS: usize = 10;
/// Past this, the evidence of further tasks is only counted.
const EVIDENCE_BYTES: usize = 80;

pub fn summarise(call: &Call, mut judgements: Vec<Judgement>) -> Checked {
    blame_missed_edits(&mut judgements);
    judgements.sort_by_key(|it| (Reverse(it.finding.verdict), it.task.clone()));
    let Some(verdict) = judgements.first().map(|it| it.finding.verdict) else {
        return Checked {
            verdict: Verdict::Unknown,
            problems: Vec::new(),
            evidence: Some("no service is running".into()),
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
        cursor: Some(cursors.join(CURSOR_SEPARATOR)),
        hint: overflow.or(hint),
    }
}

/// An edit that no other task has taken up counts against those in whose language it is.
fn blame_missed_edits(judgements: &mut [Judgement]) {
    let builds: Vec<_> = judgements.iter().map(|it| (it.task.clone(), it.built_at)).collect();
    for judgement in judgements {
        let others = builds.iter().filter(|(task, _)| *task != judgement.task);
        let last_build = others.map(|&(_, at)| at).max();
        if let Some((_, finding)) = judgement.missed.take().filter(|it| Some(it.0) > last_build) {
            judgement.finding = finding;
        }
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

fn of(task: &Name, problem: &diagnose::Problem) -> Problem {
    let diagnose::Problem { message, file, line, column, count } = problem.clone();
    Problem { task: task.to_string(), message, file, line, column, count }
}
