//! From the evidence on one task to its verdict. A pure function.

use std::collections::VecDeque;

use super::evidence::Evidence;
use crate::{
    api::{Hint, Verdict},
    diagnose::Problem,
    secrets::Secrets,
};

pub struct Finding {
    pub verdict: Verdict,
    pub problems: Vec<Problem>,
    pub evidence: Option<String>,
    pub hint: Option<Hint>,
}

impl Finding {
    /// As they may be stored. What a page says has not been masked by a keeper.
    pub fn masked_problems(&self, secrets: &Secrets) -> Vec<Problem> {
        let mut problems = self.problems.clone();
        for Problem { message, file, .. } in &mut problems {
            [message].into_iter().chain(file).for_each(|text| secrets.mask(text));
        }
        problems
    }
}

/// Any fault makes it `broken`. Otherwise anything missing makes it `unknown`, as does having no
/// success. `nothing` is what to say then.
pub fn weigh(evidence: Vec<Evidence>, nothing: (&str, Hint)) -> Finding {
    let (mut problems, mut seen, mut missing) = (Vec::new(), None, None);
    let (mut successes, mut remarks, mut advice) = (Vec::new(), Vec::new(), None);
    let mut symptoms = Vec::new();
    let mut evidence = VecDeque::from(evidence);
    while let Some(item) = evidence.pop_front() {
        match item {
            Evidence::Fault { problems: found, seen: how } => {
                seen = if problems.is_empty() { how } else { seen };
                found.into_iter().for_each(|problem| add_once(&mut problems, problem));
            }
            Evidence::Symptom(what) => symptoms.push(what),
            Evidence::Missing(what, hint) => missing = missing.or(Some((what, hint))),
            Evidence::Success(what) => successes.push(what),
            Evidence::Remark(what) => remarks.push(what),
            Evidence::Advice(hint) => advice = advice.or(Some(hint)),
            Evidence::UnclaimedEdit(_, item) => evidence.push_front(*item),
        }
    }
    // Where a fault has a place, those that nothing explains are most often its effects.
    if problems.iter().all(|it| it.file.is_none()) {
        symptoms.iter().for_each(|it| add_once(&mut problems, Problem::plain(it)));
    }
    if !problems.is_empty() {
        let hint = advice.filter(|hint| matches!(hint, Hint::NotRunning));
        return Finding { verdict: Verdict::Broken, problems, evidence: seen, hint };
    }
    let missing = missing.or_else(|| successes.is_empty().then(|| (nothing.0.into(), nothing.1)));
    match missing {
        Some((what, hint)) => {
            Finding { verdict: Verdict::Unknown, problems, evidence: Some(what), hint: Some(hint) }
        }
        None => {
            let evidence =
                successes.into_iter().take(1).chain(remarks).collect::<Vec<_>>().join("; ");
            Finding { verdict: Verdict::Ok, problems, evidence: Some(evidence), hint: advice }
        }
    }
}

/// One cause is one problem, however many sources or pages have seen it.
fn add_once(problems: &mut Vec<Problem>, new: Problem) {
    let is_same = |known: &&mut Problem| {
        known.is_same_as(&new)
            || (known.line.is_some()
                && (&known.file, known.line, known.column) == (&new.file, new.line, new.column))
    };
    match problems.iter_mut().find(is_same) {
        Some(known) => known.count = known.count.max(new.count),
        None => problems.push(new),
    }
}
