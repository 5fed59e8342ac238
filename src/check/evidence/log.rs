//! Evidence from the task's output.
//!
//! Where a server answers, the log only tells of what no request can show: a failed build behind an
//! old one that is still served, and errors in a person's browser. Elsewhere it decides.

use std::time::Duration;

use super::{Context, Evidence, Source};
use crate::{
    api::Hint,
    check::settling::Awaited,
    diagnose::{Build, Problem, Selection},
    error::excerpt,
    task::Timestamp,
    watch::changed_at,
};

/// Without requests, an error this old says little of a server.
const OLD_ERROR: Duration = Duration::from_secs(60);
/// Errors that come from a slip in the code, and not from a client's bad request.
const SLIPS: &[&str] =
    &["TypeError", "ReferenceError", "NameError", "AttributeError", "is not defined"];

pub struct Log {
    pub has_gap: bool,
    pub check_began: Timestamp,
}

impl Source for Log {
    fn evidence(&self, context: &Context) -> Vec<Evidence> {
        if !context.record.state.is_alive()
            || matches!(context.outstanding, Some(Awaited::Needed(_)))
        {
            return Vec::new();
        }
        let mut evidence = if context.has_answered {
            beside_answers(context, self.check_began)
        } else {
            alone(context)
        };
        let Context { diagnosis, edits, .. } = context;
        let may_hide_build = diagnosis.rebuilds
            && !diagnosis.on_demand
            && !diagnosis.polls
            && edits.latest > Some(context.settled_until);
        if self.has_gap
            && diagnosis.build == Build::Silent
            && (may_hide_build || !context.has_answered)
        {
            evidence.insert(
                0,
                Evidence::Missing(
                    "some of its output could not be read".into(),
                    Hint::MayRunOldCode,
                ),
            );
        }
        evidence
    }
}

fn beside_answers(context: &Context, check_began: Timestamp) -> Vec<Evidence> {
    let (mut evidence, changed_at) = (Vec::new(), context.changed_at());
    let problems = context.build_problems();
    if !problems.is_empty() {
        evidence.push(Evidence::Fault { problems, seen: None });
    }
    if let Some(error) = context.analyser.problems(Selection::OfBrowsers(changed_at)).first() {
        evidence.push(Evidence::Missing(
            format!("a browser reported {}", excerpt(&error.to_string(), 200)),
            Hint::ErrorsOfOtherBrowser,
        ));
    }
    // The GET requests among these were made again.
    let is_open = |(request, at): &&(String, Timestamp)| {
        !request.starts_with("GET ") && *at > context.settled_until
    };
    if let Some((request, _)) = context.diagnosis.failing.iter().find(is_open) {
        evidence.push(Evidence::Missing(
            format!("{} failed when last requested", excerpt(request, 200)),
            Hint::RepeatRequest,
        ));
    }
    let logged = context.analyser.problems(Selection::Since(changed_at.max(context.settled_until)));
    // With no access log, this is all that shows of another client's request that failed.
    let is_edited = |file: &String| {
        context.edits.after(context.settled_until).any(|it| it.path.ends_with(file))
    };
    let own_requests = context.analyser.problems(Selection::Since(check_began));
    let slip = logged.iter().find(|it| {
        it.file.as_ref().is_some_and(is_edited)
            && SLIPS.iter().any(|words| it.message.contains(words))
            && !own_requests.iter().any(|own| own.is_same_as(it))
    });
    evidence.extend(slip.map(|it| {
        let error = excerpt(&it.to_string(), 200);
        Evidence::Missing(format!("after the edit, it logged {error}"), Hint::RepeatRequest)
    }));
    let own = logged.iter().find(|problem| problem.file.is_some());
    evidence.extend(
        own.map(|it| Evidence::Advice(Hint::ErrorsLogged { first: excerpt(&it.to_string(), 120) })),
    );
    evidence
}

fn alone(context: &Context) -> Vec<Evidence> {
    let mut problems = context.build_problems();
    if problems.is_empty() {
        let recent = Timestamp::from_millis(
            Timestamp::now().millis().saturating_sub(OLD_ERROR.as_millis() as u64),
        );
        problems = context.analyser.problems(match context.record.url {
            Some(_) => Selection::Since(recent.max(context.settled_until)),
            None => Selection::All,
        });
    }
    match (outdated_file(context, &problems), &context.diagnosis.build) {
        (Some(file), _) => vec![Evidence::Missing(
            format!("{} changed after its error was reported", excerpt(file, 80)),
            Hint::MayRunOldCode,
        )],
        _ if !problems.is_empty() => vec![Evidence::Fault { problems, seen: None }],
        (_, Build::Good { evidence }) => vec![Evidence::Success(evidence.clone())],
        _ => Vec::new(),
    }
}

/// The file of the first of `problems`, if it was edited after that was reported.
pub fn outdated_file<'a>(context: &Context, problems: &'a [Problem]) -> Option<&'a str> {
    let file = problems.first()?.file.as_deref()?;
    let edited_at = changed_at(&context.record.spec().cwd.join(file))?;
    (Some(edited_at) > context.diagnosis.timeline.last_problem).then_some(file)
}
