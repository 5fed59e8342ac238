//! Requesting the pages of a VitePress site that an edit touches.

use std::{
    fs,
    path::{Path, PathBuf},
};

use indexmap::IndexSet;
use tokio::time::Instant;

use super::Checker;
use crate::{
    check::{
        edits::{has_extension, is_source},
        routing::escape,
        touched::Unreached,
        users::own_name,
        visit::{Purpose, Visit},
    },
    error::Result,
};

/// The script that each of its pages loads.
const CLIENT: &str = "/vitepress/dist/client/";
const MAX_PAGES: usize = 20;
const PAGES_PER_COMPONENT: usize = 5;

impl Checker {
    pub(super) async fn visit_vitepress_pages(
        &mut self,
        server: usize,
        deadline: Instant,
    ) -> Result<()> {
        let is_its = |it: &Visit| it.server == server && it.content.body.contains(CLIENT);
        if !self.http.visits.iter().any(is_its) {
            return Ok(());
        }
        let edits = self.edits.after(self.settled_until);
        let pages: IndexSet<_> = edits
            .filter(|edit| !edit.is_deletion && is_source(&edit.path, &self.record.project))
            .flat_map(|edit| self.markdown_showing(&edit.path))
            .collect();
        for page in pages.iter().take(MAX_PAGES) {
            self.visit_markdown(server, page, deadline).await?;
        }
        self.http.unreached.extend(pages.get_index(MAX_PAGES).map(|page| Unreached {
            file: self.locator.shown(page),
            route: None,
            declared: Vec::new(),
        }));
        Ok(())
    }

    /// `file` itself if it is Markdown, and else the pages that import it or have it as a tag.
    fn markdown_showing(&self, file: &Path) -> Vec<PathBuf> {
        let is_markdown = |path: &Path| has_extension(path, &["md"]);
        if is_markdown(file) {
            return vec![file.to_owned()];
        }
        let related = self.users.with_indirect(file, |_| false);
        let names = related.iter().filter_map(|path| own_name(path));
        let uses: Vec<_> =
            names.flat_map(|name| [format!("/{name}"), format!("<{name}")]).collect();
        let is_user = |path: &&PathBuf| {
            is_markdown(path)
                && fs::read_to_string(path)
                    .is_ok_and(|text| uses.iter().any(|it| text.contains(it)))
        };
        self.edits.sources.iter().filter(is_user).take(PAGES_PER_COMPONENT).cloned().collect()
    }

    /// Only the site's configuration says which folder it serves, and every address answers with a
    /// page. So the server is asked for the file itself, by ever shorter ends of its path.
    async fn visit_markdown(
        &mut self,
        server: usize,
        file: &Path,
        deadline: Instant,
    ) -> Result<()> {
        let home = self.servers[server].home.clone();
        let base = home.target().trim_end_matches('/');
        let shown = format!("/{}", escape(&self.locator.shown(file)));
        for (start, _) in shown.match_indices('/') {
            let path = format!("{base}{}", &shown[start..]);
            let visit = self.visit(server, home.join(&path)?, Purpose::Module, deadline).await;
            if visit.is_some_and(|it| it.is_success() && !it.content.is_html) {
                let page = match path.strip_suffix("/index.md") {
                    Some(folder) => format!("{folder}/"),
                    None => format!("{}.html", path.trim_end_matches(".md")),
                };
                self.visit_page(server, home.join(&page)?, Purpose::Page, deadline).await;
                break;
            }
        }
        Ok(())
    }
}
