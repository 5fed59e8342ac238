//! Tells the project's servers from third parties, and takes URLs apart.

use super::report::PageRequest;
use crate::http::Url;

pub struct Origins {
    own: Vec<String>,
    ports: Vec<u16>,
}

impl Origins {
    pub fn of(request: &PageRequest) -> Self {
        let own = request.own_origins.iter().filter_map(|it| Some(server(it)?.origin()));
        Self { own: own.collect(), ports: request.project_ports.clone() }
    }

    pub fn may_navigate_to(&self, url: &str) -> bool {
        server(url).is_some_and(|server| self.own.contains(&server.origin()))
    }

    /// Whether one of the project's servers serves `url`.
    pub fn is_own(&self, url: &str) -> bool {
        server(url).is_some_and(|server| {
            self.own.contains(&server.origin())
                || (server.is_local() && self.ports.contains(&server.port()))
        })
    }

    /// False also for what no server serves, such as code from `eval`.
    pub fn is_third_party(&self, url: &str) -> bool {
        is_http(url) && !self.is_own(url)
    }
}

pub fn is_http(url: &str) -> bool {
    url.starts_with("http://") || url.starts_with("https://")
}

fn server(url: &str) -> Option<Url> {
    split(url).0.parse().ok()
}

/// The scheme with the host, and all the rest.
fn split(url: &str) -> (&str, &str) {
    let Some(host) = url.find("://").map(|at| at + 3) else { return ("", url) };
    url.split_at(url[host..].find(['/', '?', '#']).map_or(url.len(), |at| host + at))
}

pub fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

/// The path alone, with no query.
pub fn path_of(url: &str) -> &str {
    Some(without_query(split(url).1)).filter(|path| !path.is_empty()).unwrap_or("/")
}

/// What `reference` means in the document at `base`.
pub fn resolve(base: &str, reference: &str) -> String {
    if without_query(reference).contains("://") {
        return reference.into();
    }
    let (path, query) = reference.split_at(without_query(reference).len());
    let folder = std::path::Path::new(path_of(base));
    let folder = if path_of(base).ends_with('/') { Some(folder) } else { folder.parent() };
    let path = path_clean::clean(folder.unwrap_or("/".as_ref()).join(path));
    format!("{}{}{query}", split(base).0, path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_of_the_project_is_its_own_under_any_loopback_name_but_no_place_to_go() {
        let own_origins = vec!["http://localhost:5173".into()];
        let origins =
            Origins::of(&PageRequest { own_origins, project_ports: vec![8000], ..<_>::default() });
        for (url, is_own, may_navigate) in [
            ("http://localhost:5173/a?b#c", true, true),
            ("http://localhost:5173?b", true, true),
            ("http://[::1]:8000/", true, false),
            ("http://api.localhost:8000/", true, false),
            ("http://localhost:51730/", false, false),
            ("http://localhost:5173@example.test/", false, false),
            ("http://example.test:8000/", false, false),
            ("file:///etc/hosts", false, false),
        ] {
            let judged = (origins.is_own(url), origins.may_navigate_to(url));
            assert_eq!(judged, (is_own, may_navigate), "{url}");
        }
    }

    #[test]
    fn a_reference_is_resolved_against_its_document() {
        for (base, reference, url) in [
            ("http://h/src/a.js?t=1", "b.js", "http://h/src/b.js"),
            ("http://h/src/a.js", "../b.js?x=/../y", "http://h/b.js?x=/../y"),
            ("http://h/src/", "./b.js", "http://h/src/b.js"),
            ("http://h", "/b.js", "http://h/b.js"),
            ("http://h/a.js", "file:///b.js", "file:///b.js"),
        ] {
            assert_eq!(resolve(base, reference), url);
        }
    }
}
