//! Requesting the modules of an app that Vite serves, so that it compiles them.

use std::{cmp::Reverse, path::PathBuf};

use indexmap::{IndexMap, IndexSet};
use tokio::time::Instant;

use super::Checker;
use crate::{
    check::{
        routing::escape,
        syntax,
        visit::{MAX_BODY_BYTES, Purpose, Visit},
        vite,
    },
    error::Result,
};

const MAX_MODULES: usize = 300;
const MAX_LAZY_MODULES: usize = 10;
/// Each takes a start of Node.
const MAX_SCRIPTS: usize = 8;

impl Checker {
    pub(super) fn is_served_by_vite(&self, server: usize) -> bool {
        self.http.visits.iter().any(|it| it.server == server && vite::has_served(&it.content.body))
    }

    /// Requests the edited pages and modules, and then all that the pages import.
    pub(super) async fn load_modules(&mut self, server: usize, deadline: Instant) -> Result<()> {
        let is_vites = |it: &&Visit| it.server == server && vite::has_served(&it.content.body);
        if !self.is_served_by_vite(server) {
            return Ok(());
        }
        let (home, directory) =
            (self.servers[server].home.clone(), self.servers[server].directory.clone());
        let base = format!("{}/", home.target().trim_end_matches('/'));
        let edits = self.edits.after(self.settled_until).filter(|edit| !edit.is_deletion);
        let edited: Vec<_> = edits
            .filter_map(|edit| Some(edit.path.strip_prefix(&directory).ok()?.to_str()?.to_owned()))
            .collect();
        for page in edited.iter().filter(|file| {
            file.ends_with(".html") && *file != "index.html" && !file.starts_with("src/")
        }) {
            self.visit_page(
                server,
                home.join(&(base.clone() + &escape(page)))?,
                Purpose::Page,
                deadline,
            )
            .await;
        }

        let pages = self.http.visits.iter().filter(is_vites);
        let mut paths: IndexSet<_> = pages
            .flat_map(|page| vite::imports(&page.content.body))
            .map(|(path, _)| path)
            .collect();
        let in_src = edited.iter().filter(|file| file.starts_with("src/") && vite::is_module(file));
        paths.extend(in_src.map(|file| base.clone() + &escape(file)));
        let mut graph = IndexMap::new();
        while let Some(path) =
            paths.get_index(graph.len()).filter(|_| graph.len() < MAX_MODULES).cloned()
        {
            let visit = match home.join(&path) {
                Ok(url) => self.visit(server, url, Purpose::Module, deadline).await,
                Err(_) => None,
            };
            let imports: Vec<_> = visit
                .filter(|it| it.is_success())
                .iter()
                .flat_map(|it| vite::imports(&it.content.body))
                .collect();
            paths.extend(imports.iter().map(|(path, _)| path.clone()));
            graph.insert(path, imports);
        }
        let is_edited = |path: &str| {
            let file = path.split('?').next().unwrap_or_default();
            let file = file
                .strip_prefix("/@fs")
                .map_or_else(|| directory.join(file.trim_start_matches(&base)), PathBuf::from);
            self.edits.after(self.settled_until).any(|edit| edit.path == file)
        };
        let lazy = graph.values().flatten().filter(|(_, is_lazy)| *is_lazy).map(|(path, _)| path);
        let concerned = lazy
            .collect::<IndexSet<_>>()
            .into_iter()
            .filter(|path| static_imports(&graph, path).into_iter().any(is_edited));
        self.lazy_modules.insert(server, concerned.take(MAX_LAZY_MODULES).cloned().collect());
        Ok(())
    }

    /// Vite serves plain JavaScript unparsed. Where no browser reads it, the task's own Node does.
    pub(super) async fn parse_scripts(&mut self) {
        let Some(node) = self.activity.executable("node") else { return };
        let modules =
            self.http.visits.iter().filter(|it| it.purpose == Purpose::Module && it.is_success());
        let mut scripts: Vec<_> = modules
            .filter_map(|it| {
                Some((it.path(), vite::plain_script(it.path(), &it.content.body, MAX_BODY_BYTES)?))
            })
            .collect();
        let edited_at = |path: &str| {
            self.edits.files.iter().find(|edit| edit.path.ends_with(&path[1..])).map(|edit| edit.at)
        };
        scripts.sort_by_cached_key(|(path, _)| Reverse(edited_at(path)));
        let mut problems = Vec::new();
        for (path, code) in scripts.into_iter().take(MAX_SCRIPTS) {
            problems.extend(syntax::fault_in(&node, path, code).await);
        }
        self.http.unparsable = problems;
    }
}

/// `module`, and all that loading it loads.
fn static_imports<'a>(
    graph: &'a IndexMap<String, Vec<(String, bool)>>,
    module: &'a str,
) -> IndexSet<&'a str> {
    let (mut found, mut next) = (IndexSet::from([module]), 0);
    while let Some(&path) = found.get_index(next) {
        found.extend(
            graph
                .get(path)
                .into_iter()
                .flatten()
                .filter(|(_, is_lazy)| !is_lazy)
                .map(|(path, _)| path.as_str()),
        );
        next += 1;
    }
    found
}
