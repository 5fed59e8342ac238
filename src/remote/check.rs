//! A check of tasks on a host, and of a whole project whose services may be on several.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{
    forward::forward,
    registry::{Entry, RemoteTasks},
    route::Route,
};
use crate::{
    api::{
        CURSOR_SEPARATOR, Check, Checked, DEFAULT_WAIT_SECS, PageToLoad, Report, Status, Verdict,
        deadline,
    },
    check::PagesOfHost,
    context::Call,
    error::{Error, ErrorCode, Result, excerpt},
    http::Url,
    logs::Cursor,
    secrets::Secrets,
    task::{Kind, State},
};

/// The host observes its tasks, and this machine's browser loads their pages.
pub async fn check(call: &Call, route: &Route, request: Check) -> Result<Checked> {
    let deadline = deadline(request.wait_secs, DEFAULT_WAIT_SECS)?;
    let mut checked = Checked::try_from(forward(call, route, request.clone().into()).await?)?;
    let secrets = Secrets::new(std::mem::take(&mut checked.secrets));
    let mut pages_by_task = IndexMap::<_, Vec<_>>::new();
    for page in std::mem::take(&mut checked.pages) {
        pages_by_task.entry(page.task.clone()).or_default().push(page);
    }
    for (task, pages) in pages_by_task {
        if checked.verdict != Verdict::Broken || request.screenshot {
            let pages = forward_ports(call, route, &task, pages).await?;
            pages.load(call, &request, &mut checked, &secrets, deadline).await;
        }
    }
    checked.mask(&secrets);
    Ok(checked)
}

/// Gives the pages of `name` the URLs that lead to them from this machine.
async fn forward_ports(
    call: &Call,
    route: &Route,
    name: &str,
    mut pages: Vec<PageToLoad>,
) -> Result<PagesOfHost> {
    // Showing a task forwards its ports.
    let report = Report::try_from(forward(call, route, Status::new(name).into()).await?)?;
    let task = report.task.summary;
    let is_its = |entry: &Entry| {
        entry.host == route.host.name
            && entry.task.name == name
            && entry.task.started_at == task.started_at
    };
    let not_forwarded = || {
        let message = format!("no port of this machine leads to {name}; check again");
        Error::new(ErrorCode::Unreachable, message)
    };
    let entry = RemoteTasks::of(call).all().into_iter().find(is_its).ok_or_else(not_forwarded)?;
    for page in &mut pages {
        let url: Url = page.url.parse()?;
        let port = entry.other_ports.get(&url.port()).copied().or(entry.port);
        page.url = url.via_local_port(port.ok_or_else(not_forwarded)?).to_string();
    }
    let homes = task.url.iter().chain(&task.urls).filter_map(|url| url.parse().ok()).collect();
    Ok(PagesOfHost { dir: entry.marks(call.store()), task: entry.address.name, pages, homes })
}

/// Adds the services on other hosts to a check of the whole project.
pub async fn add_remote_checks(call: &Call, request: &Check, here: Checked) -> Checked {
    let (mut places, mut services) = (BTreeSet::new(), RemoteTasks::of(call).own());
    services.retain(|it| it.task.kind == Kind::Service);
    if services.is_empty() {
        return here;
    }
    let mut parts =
        Vec::from_iter(here.cursor.is_some().then(|| (sole_service(call, &here), here.clone())));
    for entry in &services {
        if entry.task.state == State::Stopped || !places.insert(entry.place()) {
            continue;
        }
        let mut request = request.clone();
        // Only the first service is asked for a path.
        request.path.take_if(|_| !parts.is_empty());
        let answer = async {
            let route = Route::to_task(call, entry)?;
            check(call, &route, request).await
        };
        let neighbours = services.iter().filter(|it| it.is_live() && it.place() == entry.place());
        let names: Vec<_> = neighbours.map(|it| it.task.name.as_str()).collect();
        match answer.await {
            Ok(checked) if checked.cursor.is_some() => {
                let label = match names[..] {
                    [name] => name.to_owned(),
                    _ => format!("on {}", entry.host),
                };
                parts.push((sole_cursor(&checked).map(|_| label), checked));
            }
            Err(error) if !names.is_empty() => {
                let unknown = Checked {
                    verdict: Verdict::Unknown,
                    problems: Vec::new(),
                    evidence: Some(error.message),
                    screenshot: None,
                    pages: Vec::new(),
                    secrets: Vec::new(),
                    cursor: None,
                    hint: None,
                };
                parts.push((Some(excerpt(&names.join(", "), 200)), unknown));
            }
            _ => {}
        }
    }
    merge(parts).unwrap_or(here)
}

/// The worst of several machines' answers. Each has a label, unless it names its tasks itself.
fn merge(parts: Vec<(Option<String>, Checked)>) -> Option<Checked> {
    let is_alone = parts.len() == 1;
    let labelled = |(label, mut part): (Option<String>, Checked)| {
        if let Some(label) = label.filter(|_| !is_alone) {
            for text in part.evidence.iter_mut().chain(&mut part.hint) {
                *text = format!("{label}: {text}");
            }
        }
        part
    };
    let mut parts: Vec<_> = parts.into_iter().map(labelled).collect();
    let cursors: Vec<_> = parts.iter().filter_map(|it| it.cursor.clone()).collect();
    let screenshot = parts.iter().find_map(|it| it.screenshot.clone());
    let verdict = parts.iter().map(|it| it.verdict).max()?;
    parts.retain(|it| it.verdict == verdict);
    let evidence: Vec<_> = parts.iter().filter_map(|it| it.evidence.clone()).collect();
    Some(Checked {
        verdict,
        evidence: Some(evidence.join("; ")).filter(|text| !text.is_empty()),
        cursor: Some(cursors.join(CURSOR_SEPARATOR)).filter(|text| !text.is_empty()),
        hint: parts.iter().find_map(|it| it.hint.clone()),
        screenshot,
        pages: Vec::new(),
        secrets: Vec::new(),
        problems: parts.into_iter().flat_map(|it| it.problems).collect(),
    })
}

/// The cursor of a check that judged one task, and so does not name it.
fn sole_cursor(checked: &Checked) -> Option<Cursor> {
    checked.cursor.as_ref()?.parse().ok()
}

/// The name of the one task of this machine that a check judged.
fn sole_service(call: &Call, checked: &Checked) -> Option<String> {
    let cursor = sole_cursor(checked)?;
    let own = call.task_dirs().ok()?.into_iter().filter_map(|dir| dir.read().ok()?);
    let mut records = own.chain(call.external_tasks().ok()?.into_iter().map(|(_, record)| record));
    records.find(|record| cursor.belongs_to(&record.log)).map(|record| record.name.to_string())
}
