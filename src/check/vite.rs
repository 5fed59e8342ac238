//! What Vite serves: it compiles a module only when that is requested.

use std::sync::LazyLock;

use regex::Regex;

use super::edits::has_extension;

const MODULE_EXTENSIONS: &[&str] =
    &["js", "mjs", "jsx", "ts", "mts", "tsx", "vue", "svelte", "css", "scss", "sass", "less"];
const ASSET_EXTENSIONS: &[&str] =
    &["json", "svg", "png", "jpg", "jpeg", "gif", "webp", "avif", "ico", "woff", "woff2", "wasm"];
/// Parts of a path that show a file not to be for the browser.
const NOT_FOR_BROWSERS: &[&str] =
    &[".d.ts", ".test.", ".spec.", ".config.", ".server.", "/server.", "/server/", "__tests__"];

pub fn has_served(page: &str) -> bool {
    page.contains("/@vite/client")
}

/// The project's own modules that a page or a compiled module loads, as paths on its server, each
/// with whether it is loaded only later, by `import()`.
pub fn imports(text: &str) -> impl Iterator<Item = (String, bool)> {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)(?:<script [^>]*(?-u:\b)src=|(?:^|;) ?(?:import|export|\})[^;\n]*?(?-u:\b)from |(?:^|;)import |((?-u:\b)import\())["']\.?(/[^/"'][^"'\s]*)["']"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let is_own = |path: &str| {
        !path.contains("/node_modules/") && (!path.contains("/@") || path.contains("/@fs/"))
    };
    IMPORT
        .captures_iter(text)
        .filter(move |groups| is_own(&groups[2]))
        .map(|groups| (without_time(&groups[2]), groups.get(1).is_some()))
}

/// An import without the time by which Vite makes a browser load it again.
fn without_time(path: &str) -> String {
    let (file, query) = path.split_once('?').unwrap_or((path, ""));
    let kept: Vec<_> =
        query.split('&').filter(|it| !it.is_empty() && !it.starts_with("t=")).collect();
    if kept.is_empty() { file.to_owned() } else { format!("{file}?{}", kept.join("&")) }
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
        && has_served(body)
}

/// The code in `body`, if that is plain JavaScript and was not cut off at `limit` bytes.
pub fn plain_script<'a>(path: &str, body: &'a str, limit: usize) -> Option<&'a str> {
    let before_map = body.rsplit_once("\n//# sourceMappingURL=").map(|(code, _)| code);
    let code = before_map.or((body.len() < limit).then_some(body));
    code.filter(|_| has_extension(path.as_ref(), &["js", "mjs"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_projects_own_imports_are_followed() {
        let text = r#"<script type="module" src="/@vite/client"></script>
<script type="module" src="/src/main.ts?t=1"></script><script src="//cdn.test/a.js"></script>
import React from "/node_modules/.vite/deps/react.js?v=1";
import { hot } from "/@vite/client";hot();import { a } from "/src/a.ts";
import "/@fs/shared/b.css";
const lazy = () => import("/src/c.ts"), words = 'moved from "/logout"';"#;
        let found: Vec<_> = imports(text)
            .map(|(path, is_lazy)| path + if is_lazy { " later" } else { "" })
            .collect();
        assert_eq!(found, ["/src/main.ts", "/src/a.ts", "/@fs/shared/b.css", "/src/c.ts later"]);
    }
}
