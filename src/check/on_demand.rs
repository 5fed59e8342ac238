//! What to request of a tool that compiles only on demand, so that it compiles the edits.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

use super::edits::{Edits, has_extension};

const MODULE_EXTENSIONS: &[&str] =
    &["js", "mjs", "jsx", "ts", "mts", "tsx", "vue", "svelte", "css", "scss", "sass", "less"];
const ASSET_EXTENSIONS: &[&str] =
    &["json", "svg", "png", "jpg", "jpeg", "gif", "webp", "avif", "ico", "woff", "woff2", "wasm"];
const PAGE_EXTENSIONS: &[&str] = &["js", "jsx", "ts", "tsx", "mdx"];
/// Parts of a path that show a file not to be for the browser.
const NOT_FOR_BROWSERS: &[&str] =
    &[".d.ts", ".test.", ".spec.", ".config.", ".server.", "/server.", "/server/", "__tests__"];
const MAX_PAGES: usize = 3;

/// The project's own modules that a page or a compiled module loads, as paths on its server.
pub fn imports(text: &str) -> impl Iterator<Item = String> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)(?:<script [^>]*\bsrc=|^(?:import|export|\}).*?\bfrom |^import |\bimport\()["']\.?(/[^/"'][^"'\s]*)["']"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let paths = IMPORT.captures_iter(text).filter_map(|groups| Some(groups.get(1)?.as_str()));
    paths
        .filter(|path| {
            !path.contains("/node_modules/") && (!path.contains("/@") || path.contains("/@fs/"))
        })
        .map(without_time)
}

/// An import without the time by which Vite makes a browser load it again.
fn without_time(path: &str) -> String {
    let (file, query) = path.split_once('?').unwrap_or((path, ""));
    let kept: Vec<_> =
        query.split('&').filter(|it| !it.is_empty() && !it.starts_with("t=")).collect();
    if kept.is_empty() { file.to_owned() } else { format!("{file}?{}", kept.join("&")) }
}

/// The edited modules under `src`, newest first and relative to `directory`.
pub fn edited_modules<'a>(edits: &'a Edits, directory: &'a Path) -> impl Iterator<Item = &'a str> {
    edited(edits, directory).filter(|file| file.starts_with("src/") && is_module(file))
}

/// Whether asking for the file itself has it compiled as a browser would get it.
pub fn is_module(file: &str) -> bool {
    has_extension(file.as_ref(), MODULE_EXTENSIONS)
        && !file.starts_with(['/', '.'])
        && !NOT_FOR_BROWSERS.iter().any(|part| file.contains(part))
}

/// Whether Vite answered the request for a file with a page, as it does when there is no such file.
pub fn is_fallback(path: &str, body: &str) -> bool {
    [MODULE_EXTENSIONS, ASSET_EXTENSIONS].iter().any(|it| has_extension(path.as_ref(), it))
        && body.trim_start().starts_with('<')
        && body.contains("/@vite/client")
}

/// The code in `body`, if that is plain JavaScript and was not cut off at `limit` bytes.
pub fn plain_script<'a>(path: &str, body: &'a str, limit: usize) -> Option<&'a str> {
    let before_map = body.rsplit_once("\n//# sourceMappingURL=").map(|(code, _)| code);
    let code = before_map.or((body.len() < limit).then_some(body));
    code.filter(|_| has_extension(path.as_ref(), &["js", "mjs"]))
}

/// A file's name as part of a URL, in which these characters mean something else.
pub fn escape(file: &str) -> String {
    file.replace('%', "%25").replace('?', "%3F").replace('#', "%23")
}

/// The routes of the pages that were edited last.
pub fn edited_pages(edits: &Edits, directory: &Path) -> Vec<String> {
    edited(edits, directory).filter_map(route).take(MAX_PAGES).collect()
}

/// Whether a file is a page that can be requested without knowing more.
pub fn is_plain_page(file: &str) -> bool {
    route(file).is_some()
}

fn edited<'a>(edits: &'a Edits, directory: &'a Path) -> impl Iterator<Item = &'a str> {
    edits.files.iter().filter_map(move |edit| edit.path.strip_prefix(directory).ok()?.to_str())
}

/// Where Next serves a page's file. API routes are left out, since a GET may act.
fn route(file: &str) -> Option<String> {
    let (stem, extension) = file.strip_prefix("src/").unwrap_or(file).rsplit_once('.')?;
    let levels: Vec<_> = stem.split('/').collect();
    let levels = match &levels[..] {
        _ if !PAGE_EXTENSIONS.contains(&extension) => return None,
        ["pages", "api", ..] => return None,
        ["app", "layout"] | ["pages", "_app" | "_document"] => &[],
        ["app", levels @ .., "page"] | ["pages", levels @ .., "index"] | ["pages", levels @ ..] => {
            levels
        }
        _ => return None,
    };
    let named: Vec<_> = levels.iter().copied().filter(|it| !it.starts_with(['(', '@'])).collect();
    let is_plain = !named.iter().any(|level| level.starts_with(['_', '[']));
    is_plain.then(|| format!("/{}", escape(&named.join("/"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_file_has_its_route() {
        for (file, expected) in [
            ("app/page.js", Some("/")),
            ("src/app/(shop)/cart/page.tsx", Some("/cart")),
            ("pages/index.tsx", Some("/")),
            ("pages/docs/why?.mdx", Some("/docs/why%3F")),
            ("pages/_app.tsx", Some("/")),
            ("app/_parts/page.tsx", None),
            ("app/post/[id]/page.tsx", None),
            ("pages/api/reset.ts", None),
            ("app/reset/route.ts", None),
            ("app/page.css", None),
        ] {
            assert_eq!(route(file).as_deref(), expected, "{file}");
        }
    }

    #[test]
    fn only_the_projects_own_imports_are_followed() {
        let text = r#"<script type="module" src="/@vite/client"></script>
<script type="module" src="/src/main.ts?t=1"></script><script src="//cdn.test/a.js"></script>
import React from "/node_modules/.vite/deps/react.js?v=1";
import { a } from "/src/a.ts";
import "/@fs/shared/b.css";
const lazy = () => import("/src/c.ts"), words = 'moved from "/logout"';"#;
        let found: Vec<_> = imports(text).collect();
        assert_eq!(found, ["/src/main.ts", "/src/a.ts", "/@fs/shared/b.css", "/src/c.ts"]);
    }
}
