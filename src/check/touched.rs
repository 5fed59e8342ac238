//! The pages that an edit touches.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    routing::{App, Kind, Route},
    users::{Users, own_name},
};

/// For one edited file: enough to meet most ways in which it is used.
const MAX_PAGES: usize = 5;
/// Any page shows what is wrong with its layout.
const PAGES_PER_LAYOUT: usize = 2;

/// An edited file, and what shows whether it works.
pub struct Touched {
    pub file: PathBuf,
    /// Its own address, if it is a page or an endpoint.
    pub own: Option<Route>,
    /// The pages that use it, nearest first.
    pub pages: Vec<Route>,
}

/// An edited file that no request has reached so far.
pub struct Unreached {
    /// Relative to the project.
    pub file: String,
    /// Its own address, by a framework's file routing.
    pub route: Option<Route>,
    /// The beginnings of the paths that its code declares, without the prefix that they are mounted at.
    pub declared: Vec<String>,
}

impl Unreached {
    /// `request` is such as `GET /cart`.
    pub fn is_reached_by(&self, request: &str) -> bool {
        let target = request.rsplit(' ').next().unwrap_or_default();
        self.route.as_ref().is_some_and(|route| route.matches(target))
            || self.declared.iter().any(|path| target.contains(path))
    }
}

/// Every file of `app` that has an address.
pub fn routes_in(app: &App, sources: &[PathBuf]) -> Vec<Route> {
    let mut routes: Vec<_> = sources.iter().filter_map(|file| app.route_of(file)).collect();
    routes.sort_by_key(|route| (route.path().is_none(), route.depth()));
    routes
}

/// `None` if `file` has nothing to do with `app`.
pub fn touched_by(file: &Path, app: &App, routes: &[Route], users: &Users) -> Option<Touched> {
    let is_page = |route: &&Route| route.kind == Kind::Page;
    let is_end = |path: &Path| app.route_of(path).is_some_and(|it| it.kind != Kind::Endpoint);
    let related = users.with_indirect(file, is_end);
    let mut pages: Vec<Route> = Vec::new();
    for route in related.iter().filter_map(|path| app.route_of(path)) {
        let shown = match route.kind {
            Kind::Page => vec![&route],
            Kind::Layout => routes
                .iter()
                .filter(is_page)
                .filter(|it| it.is_below(&route))
                .take(PAGES_PER_LAYOUT)
                .collect(),
            Kind::Endpoint => Vec::new(),
        };
        let new: Vec<_> = shown
            .into_iter()
            .filter(|page| routes.contains(page) && !pages.contains(page))
            .cloned()
            .collect();
        pages.extend(new);
    }
    let own = app.route_of(file).filter(|route| route.kind != Kind::Layout && file.exists());
    // A framework may use a file that no text names, such as a plugin. Any page may meet it.
    if pages.is_empty()
        && own.is_none()
        && file.starts_with(&app.root)
        && file.extension().is_none_or(|it| it != "md")
    {
        pages.extend(routes.iter().filter(is_page).filter(|it| it.path().is_some()).cloned());
    }
    pages.truncate(MAX_PAGES);
    (own.is_some() || !pages.is_empty()).then(|| Touched { file: file.to_owned(), own, pages })
}

/// For an app whose router runs in the browser, and lists its routes as `path="/cart"` or
/// `path: '/cart'` before the component of each. `None` if no such route leads to `file`.
pub fn touched_in_router(file: &Path, users: &Users) -> Option<Touched> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?-u:\b)path *[=:] *["'](/[^"']*)["']"#).expect("the pattern is valid")
    });
    let table = |path: &Path| users.text_of(path).filter(|text| PATH.is_match(text));
    let related = users.with_indirect(file, |path| table(path).is_some());
    let components = related.iter().filter(|path| table(path).is_none());
    let names: Vec<_> = components.filter_map(|path| own_name(path)).collect();
    let mut pages = Vec::new();
    for text in related.iter().filter_map(|path| table(path)) {
        // Each path is followed by its component, up to the next path.
        for (groups, rest) in PATH.captures_iter(text).zip(PATH.split(text).skip(1)) {
            let mut words = rest.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
            if words.any(|word| names.contains(&word)) && !groups[1].contains('*') {
                pages.push(Route::new(Kind::Page, groups[1].split('/')));
            }
        }
    }
    pages.truncate(MAX_PAGES);
    (!pages.is_empty()).then(|| Touched { file: file.to_owned(), own: None, pages })
}
