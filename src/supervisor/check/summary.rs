//! One small answer from the judgements of any number of tasks.

use std::cmp::Reverse;

use super::{CURSOR_SEPARATOR, Checked, Problem, Verdict, judgement::Judgement};
use crate::{diagnose, task::Name};

/// The first problems are the causes, and the rest often follow from them.
const MOST_PROBLEMS: usize = 10;
/// Past this, the evidence of further tasks is only counted.
const EVIDENCE_BYTES: usize = 80;

pub fn summarise(mut judgements: Vec<Judgement>) -> Checked {
    blame_missed_edits(&mut judgements);
    judgements.sort_by_key(|it| (Reverse(it.ruling.verdict), it.task.clone()));
    let Some(verdict) = judgements.first().map(|it| it.ruling.verdict) else {
        return Checked {
            verdict: Verdict::Unknown,
            problems: Vec::new(),
            evidence: Some("no service is running".into()),
            cursor: None,
            hint: Some("task_ensure starts one.".into()),
        };
    };
    let is_alone = judgements.len() == 1;
    let label = |task: &Name, text: &String| match is_alone {
        true => text.clone(),
        false => format!("{task}: {text}"),
    };
    let deciding = || judgements.iter().filter(|it| it.ruling.verdict == verdict);
    let evidence = deciding().filter_map(|it| Some(label(&it.task, it.ruling.evidence.as_ref()?)));
    let hint = deciding().find_map(|it| Some(label(&it.task, it.ruling.hint.as_ref()?)));

    // Every task gets to show its cause, however many problems another has.
    let share = (MOST_PROBLEMS / deciding().count()).max(1);
    let problems: Vec<_> = deciding()
        .flat_map(|it| it.ruling.problems.iter().take(share).map(|problem| of(&it.task, problem)))
        .collect();
    let left_out = deciding().map(|it| it.ruling.problems.len()).sum::<usize>() - problems.len();
    let overflow = (left_out > 0).then(|| format!("At least {left_out} more are in task_logs."));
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
        if let Some((_, ruling)) = judgement.missed.take().filter(|it| Some(it.0) > last_build) {
            judgement.ruling = ruling;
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
