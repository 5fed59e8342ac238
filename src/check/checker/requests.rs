//! Which pages a check requests, and making those requests.

use std::{pin::pin, sync::LazyLock, time::Duration};

use regex::Regex;
use tokio::time::{Instant, sleep, timeout};

use super::{Checker, TICK};
use crate::{
    check::{
        declared_routes::{declared_routes, routes_using},
        edits::{is_source, is_template},
        routing::{App, Route},
        servers::Server,
        settling::QUIET,
        touched::{Unreached, routes_in, touched_by, touched_in_router},
        users::own_name,
        visit::{self, Content, Purpose, Reply, Visit},
        vite,
    },
    error::Result,
    http::Url,
    task::Timestamp,
};

/// A request hangs when it has had no answer for this long.
const HANG: Duration = Duration::from_secs(10);
/// The same for an idle task whose build is known to have failed, or when the time is up.
const SHORTEST_HANG: Duration = Duration::from_secs(1);
/// How long a server that seems to be restarting is asked again while it is at work, and once idle.
const RESTART: Duration = Duration::from_secs(15);
const IDLE_RESTART: Duration = Duration::from_millis(500);
const MAX_REDIRECTS: usize = 5;
const MAX_FAILED_PAGES: usize = 5;
/// The pages of older edits than these are left unrequested, which the verdict then says.
const MAX_EDITS: usize = 40;

impl Checker {
    pub(super) async fn request_pages(&mut self, deadline: Instant) -> Result<()> {
        let named: Vec<_> = self
            .path
            .iter()
            .chain(self.record.spec().check_paths.iter().filter(|_| self.path.is_none()))
            .cloned()
            .collect();
        if self.path.is_none() {
            for server in 0..self.servers.len() {
                self.visit_page(server, self.servers[server].home.clone(), Purpose::Home, deadline)
                    .await;
            }
        }
        for path in named {
            self.visit_any_server(&path, Purpose::Named, deadline).await?;
        }
        for server in 0..self.servers.len() {
            let app = App::at(&self.servers[server].directory).or_else(|| self.guess_app(server));
            if app.is_some() || self.is_served_by_vite(server) {
                self.visit_touched_pages(server, app.as_ref(), deadline).await?;
            }
            if app.is_none_or(|it| it.is_guessed) {
                self.load_modules(server, deadline).await?;
                self.visit_vitepress_pages(server, deadline).await?;
            }
        }
        let logged = self.diagnosis().failing.into_iter().map(|(request, _)| request);
        let failed: Vec<_> =
            self.failed_paths.since(self.cursor).into_iter().rev().chain(logged).collect();
        for path in failed
            .iter()
            .filter_map(|request| request.strip_prefix("GET "))
            .filter(|path| !is_module_path(path))
            .take(MAX_FAILED_PAGES)
        {
            self.visit_any_server(path, Purpose::Page, deadline).await.ok();
        }
        self.note_unrequested_routes();
        Ok(())
    }

    /// An API beside the site has the same folder, and a `base` comes before each guessed path.
    fn guess_app(&self, server: usize) -> Option<App> {
        let Server { home, directory, .. } = &self.servers[server];
        let has_pages = self.http.visits.iter().any(|it| it.server == server && it.has_scripts());
        let has_edits = self.edits.after(self.settled_until).next().is_some();
        let may_route = has_edits && has_pages && home.target() == "/";
        may_route.then(|| App::guessed_at(directory, &self.edits.sources, &self.users)).flatten()
    }

    /// For a path whose server is not known. A dev server may answer any path with its front page,
    /// so another kind of answer is preferred.
    async fn visit_any_server(
        &mut self,
        path: &str,
        purpose: Purpose,
        deadline: Instant,
    ) -> Result<()> {
        let mut answers = Vec::new();
        for server in 0..self.servers.len() {
            let first = self.http.visits.len();
            self.visit_page(server, self.servers[server].home.join(path)?, purpose, deadline).await;
            answers.push(self.http.visits.split_off(first));
        }
        // A failure is taken first, then an answer that is no 404, then one that is no page.
        let rank = |visits: &Vec<Visit>| {
            visits.last().map(|it| (!it.is_failure(), it.status() == Some(404), it.content.is_html))
        };
        self.http.visits.extend(answers.into_iter().min_by_key(rank).unwrap_or_default());
        Ok(())
    }

    async fn visit_touched_pages(
        &mut self,
        server: usize,
        app: Option<&App>,
        deadline: Instant,
    ) -> Result<()> {
        let routes = app.map(|app| routes_in(app, &self.edits.sources)).unwrap_or_default();
        // Under a `base`, the paths of a router in the browser are not the whole address.
        let is_at_root = self.servers[server].home.target() == "/";
        let edits = self
            .edits
            .after(self.settled_until)
            .filter(|edit| is_source(&edit.path, &self.record.project));
        let touched: Vec<_> = edits
            .take(MAX_EDITS + 1)
            .filter_map(|edit| match app {
                Some(app) => touched_by(&edit.path, app, &routes, &self.users),
                None => touched_in_router(&edit.path, &self.users).filter(|_| is_at_root),
            })
            .collect();
        for (position, touched) in touched.into_iter().enumerate() {
            let mut is_any_served = false;
            for route in touched.pages.iter().filter(|_| position < MAX_EDITS) {
                if let Some(path) = self.address_of(server, route, deadline).await? {
                    self.visit_page(
                        server,
                        self.servers[server].home.join(&path)?,
                        Purpose::Page,
                        deadline,
                    )
                    .await;
                }
                is_any_served |= self.has_served(server, route);
            }
            let is_reached = match &touched.own {
                Some(own) => self.has_served(server, own),
                None => is_any_served,
            };
            // The caller knows better than a guess where the file is served.
            let is_named = app.is_some_and(|it| it.is_guessed) && self.names_inner_page();
            if !is_reached && !is_named && !self.history.is_as_at_last_ok(&touched.file) {
                let file = self.locator.shown(&touched.file);
                self.http.unreached.push(Unreached {
                    file,
                    route: touched.own,
                    declared: Vec::new(),
                });
            }
        }
        Ok(())
    }

    fn names_inner_page(&self) -> bool {
        self.path.as_ref().is_some_and(|it| it != "/")
    }

    /// A page that takes a value is requested as the site itself links to it.
    async fn address_of(
        &mut self,
        server: usize,
        route: &Route,
        deadline: Instant,
    ) -> Result<Option<String>> {
        static LINK: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"<a [^>]*href=["']?(/[^/"' >][^"' >]*)"#).expect("the pattern is valid")
        });
        if route.path().is_some() || self.has_served(server, route) {
            return Ok(route.path());
        }
        for list in [None, Some("/".into()), Some(route.parent_path())] {
            if let Some(list) = list {
                self.visit_page(
                    server,
                    self.servers[server].home.join(&list)?,
                    Purpose::Page,
                    deadline,
                )
                .await;
            }
            let pages = self.http.visits.iter().filter(|it| it.server == server);
            let mut links = pages
                .flat_map(|it| LINK.captures_iter(&it.content.body))
                .map(|groups| groups[1].replace("&amp;", "&"));
            if let Some(link) = links.find(|link| route.matches(link)) {
                return Ok(Some(link));
            }
        }
        Ok(None)
    }

    /// Whether the code of `route` has run. Behind a sign-in it has not.
    fn has_served(&self, server: usize, route: &Route) -> bool {
        let is_sign_in = |to: &String| {
            ["login", "signin", "sign-in", "auth"]
                .iter()
                .any(|word| to.to_lowercase().contains(word))
        };
        self.http.visits.iter().any(|it| {
            it.server == server
                && route.matches(it.path())
                && it.is_success()
                && !it.content.location.as_ref().is_some_and(is_sign_in)
        })
    }

    /// Notes the routes in code that an edit has changed and no request has reached. Where it is
    /// not known which of a file's routes has changed, one of them is enough, and so is one of
    /// those that use an edited helper or template.
    fn note_unrequested_routes(&mut self) {
        // With these, the user has said which routes matter.
        if !self.record.spec().check_paths.is_empty() {
            return;
        }
        let cwd = &self.record.spec().cwd;
        let templates = self.edits.files.iter().filter(|it| is_template(&it.path));
        let edits =
            self.edits.of_source(cwd).chain(templates.filter(|it| it.path.starts_with(cwd)));
        for edit in edits.filter(|edit| edit.at > self.settled_until).take(MAX_EDITS) {
            if self.history.is_as_at_last_ok(&edit.path) {
                continue;
            }
            let text = std::fs::read_to_string(&edit.path).unwrap_or_default();
            let routes = declared_routes(&edit.path, &text);
            let changed =
                routes.iter().filter(|it| self.history.has_changed(&edit.path, it) == Some(true));
            let mut needed: Vec<_> = changed.map(|it| vec![it.part.clone()]).collect();
            if needed.is_empty() {
                let mut any: Vec<_> = routes.into_iter().map(|it| it.part).collect();
                if any.is_empty() {
                    any = routes_using(&edit.path, &self.users);
                }
                needed.extend((!any.is_empty()).then_some(any));
            }
            for declared in needed {
                // A file's name is only a guess at where it is mounted, and the caller knows better.
                let is_guess = declared.iter().any(|it| Some(&**it) == own_name(&edit.path));
                let is_named = is_guess && self.names_inner_page();
                let route =
                    Unreached { file: self.locator.shown(&edit.path), route: None, declared };
                if !is_named
                    && !self.http.visits.iter().any(|it| route.is_reached_by(&it.request()))
                {
                    self.http.unreached.push(route);
                }
            }
        }
    }

    /// Requests `url`, and what it redirects to on the same server.
    pub(super) async fn visit_page(
        &mut self,
        server: usize,
        mut url: Url,
        mut purpose: Purpose,
        deadline: Instant,
    ) {
        for _ in 0..=MAX_REDIRECTS {
            let Some(visit) = self.visit(server, url.clone(), purpose, deadline).await else {
                return;
            };
            let target = match visit.content.location.as_deref() {
                Some(path) if path.starts_with('/') && !path.starts_with("//") => {
                    url.join(path).ok()
                }
                other => other
                    .and_then(|it| it.parse::<Url>().ok())
                    .filter(|it| it.origin() == url.origin()),
            };
            let Some(target) = target else { return };
            (url, purpose) = (target, Purpose::Page);
        }
    }

    /// `None` if it was requested before, or its server has stopped answering.
    pub(super) async fn visit(
        &mut self,
        server: usize,
        url: Url,
        purpose: Purpose,
        deadline: Instant,
    ) -> Option<&Visit> {
        if self
            .http
            .visits
            .iter()
            .any(|it| it.url == url || (it.server == server && it.status().is_none()))
        {
            return None;
        }
        self.call.show_progress(format!("{}: waiting for {url}", self.record.name));
        let began = Instant::now();
        let visit = loop {
            let at = Timestamp::now();
            let (reply, content) = self.fetch(&url, purpose, deadline).await;
            let visit = Visit { url: url.clone(), server, purpose, at, reply, content };
            self.activity.sample(&self.record);
            let limit = if self.activity.idle() < IDLE_RESTART { RESTART } else { Duration::ZERO };
            if !visit.may_be_restarting()
                || began.elapsed() >= limit
                || Instant::now() + IDLE_RESTART >= deadline
            {
                break visit;
            }
            for _ in 0..4 {
                sleep(TICK).await;
                self.activity.sample(&self.record);
            }
        };
        if let Some(status) = visit.status().filter(|_| !visit.is_failure()) {
            self.output.analyser.note_answer(&visit.request(), status);
        }
        self.http.visits.push(visit);
        self.http.visits.last()
    }

    async fn fetch(&mut self, url: &Url, purpose: Purpose, deadline: Instant) -> (Reply, Content) {
        let began = Instant::now();
        let mut request = pin!(visit::fetch(url, purpose));
        loop {
            if let Ok(answer) = timeout(TICK, &mut request).await {
                return answer;
            }
            self.activity.sample(&self.record);
            let (waited, is_late) = (began.elapsed(), Instant::now() >= deadline);
            let hangs = match self.activity.idle() >= QUIET {
                true if is_late || self.has_failed_build() => waited >= SHORTEST_HANG,
                // Compiling a page for the first time can take much longer.
                false if self.compiles_on_demand => false,
                _ => waited >= HANG,
            };
            if hangs || is_late {
                return (
                    if hangs { Reply::Hung(waited) } else { Reply::Pending },
                    Content::default(),
                );
            }
        }
    }
}

/// A module that failed is requested again by the page that imports it, if one still does.
fn is_module_path(path: &str) -> bool {
    vite::is_module(path.trim_start_matches('/').split('?').next().unwrap_or_default())
}
