//! Evidence from the answers to the check's own requests.

use indexmap::IndexSet;

use super::{Context, Evidence, Source};
use crate::{
    api::Hint,
    check::{
        touched::Unreached,
        visit::{Purpose, Reply, Visit},
    },
    diagnose::Problem,
    error::excerpt,
    watch::changed_at,
};

const MAX_LISTED: usize = 4;

#[derive(Default)]
pub struct Http {
    pub visits: Vec<Visit>,
    /// The syntax errors in scripts that were served without complaint.
    pub unparsable: Vec<Problem>,
    pub unreached: Vec<Unreached>,
    pub has_path: bool,
}

impl Source for Http {
    fn evidence(&self, context: &Context) -> Vec<Evidence> {
        let record = context.record;
        if !record.state.is_alive()
            || self.visits.first().is_some_and(|it| it.at < record.started_at)
        {
            return Vec::new();
        }
        let mut evidence: Vec<_> =
            self.visits.iter().filter_map(|visit| of_visit(context, visit)).collect();
        if !self.unparsable.is_empty() {
            evidence.push(Evidence::Fault { problems: self.unparsable.clone(), seen: None });
        }
        let served = context.analyser.served();
        let is_reached_by_others = |unreached: &Unreached| {
            let edited_at = changed_at(&record.project.join(&unreached.file));
            let mut later = served.iter().filter(|(_, at)| Some(*at) > edited_at);
            later.any(|(request, _)| unreached.is_reached_by(request))
        };
        if let Some(Unreached { file, declared, .. }) =
            self.unreached.iter().find(|it| !is_reached_by_others(it))
        {
            evidence.push(Evidence::Missing(
                match &declared[..] {
                    [part] => format!(
                        "no request reached /{}, which uses {}",
                        excerpt(part, 60),
                        excerpt(file, 80)
                    ),
                    _ => format!("no request reached {}", excerpt(file, 80)),
                },
                Hint::NeedsCheckPaths,
            ));
        }
        match self.visits.first() {
            Some(first) if first.status().is_some() => {
                evidence.push(Evidence::Success(self.summary(first)))
            }
            None if self.has_path && record.url.is_none() => {
                evidence.push(Evidence::Missing("it has no URL to ask".into(), Hint::NeedsNoPath))
            }
            None if self.has_path => {
                evidence.push(Evidence::Missing("nothing was requested".into(), Hint::NeedsWait))
            }
            _ => {}
        }
        evidence
    }
}

impl Http {
    fn summary(&self, first: &Visit) -> String {
        let pages = self.visits.iter().filter(|it| it.purpose != Purpose::Module);
        let mut others: IndexSet<_> = pages.map(Visit::label).collect();
        others.shift_remove(&first.label());
        let listed: Vec<_> = others.iter().take(MAX_LISTED).cloned().collect();
        match others.len() - listed.len() {
            _ if listed.is_empty() => first.describe(),
            0 => format!("{}; also asked: {}", first.describe(), listed.join(" ")),
            more => {
                format!("{}; also asked: {} and {more} more", first.describe(), listed.join(" "))
            }
        }
    }
}

fn of_visit(context: &Context, visit: &Visit) -> Option<Evidence> {
    let hint = match visit.reply {
        _ if visit.is_failure() => return Some(context.explain(visit.describe(), visit.at)),
        Reply::Pending => Hint::CheckAgain,
        Reply::Failed(_) => Hint::ReadLogs,
        _ if visit.purpose == Purpose::Named
            && (visit.status() == Some(404) || visit.is_fallback()) =>
        {
            Hint::NeedsExistingPath
        }
        _ => return None,
    };
    Some(Evidence::Missing(visit.describe(), hint))
}
