//! The GET routes that a server's source declares in code, as with Express, Hono, Flask, FastAPI or
//! Django.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

use super::users::own_name;

/// The routes of files with such a name are taken to be mounted at `/`.
const ROOT_NAMES: &[&str] = &["app", "home", "index", "main", "server", "urls", "views"];

pub struct Declared<'a> {
    /// What a request's path must contain. It is empty for `/`.
    pub part: String,
    /// From the declaration to the next one, or to the first line that is no part of it.
    pub code: &'a str,
}

pub fn declared_routes<'a>(file: &Path, text: &'a str) -> Vec<Declared<'a>> {
    // A client's `get` has no second argument, or an object.
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)^[ \t]*(?:(?:@[a-zA-Z_0-9]+\.(?:get|route)|path)\(\s*["']/?([a-zA-Z_0-9/-]*)|[a-zA-Z_0-9]+\.get\(\s*["']/([a-zA-Z_0-9/-]*)[^"'\n]*["'],\s*[^\s{])"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let stem = file.file_stem().and_then(|it| it.to_str()).unwrap_or_default();
    let mount = own_name(file).filter(|_| !ROOT_NAMES.contains(&stem)).unwrap_or_default();
    let found: Vec<_> = DECLARATION.captures_iter(text).collect();
    let starts = found.iter().map(|groups| groups.get_match().start());
    let ends = starts.clone().skip(1).chain([text.len()]);
    let declared = |(groups, (start, end)): (&regex::Captures, (usize, usize))| {
        let path = groups.get(1).or(groups.get(2)).map_or("", |it| it.as_str());
        let part = Some(path.trim_end_matches('/')).filter(|it| !it.is_empty()).unwrap_or(mount);
        Declared { part: part.to_owned(), code: handler(&text[start..end]) }
    };
    found.iter().zip(starts.zip(ends)).map(declared).collect()
}

/// Up to the first unindented line after a blank one.
fn handler(code: &str) -> &str {
    let mut gaps = code.match_indices("\n\n").map(|(at, _)| at);
    let end = gaps.find(|&at| !code[at + 2..].starts_with([' ', '\t']));
    code[..end.unwrap_or(code.len())].trim_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_is_known_by_its_path_or_else_by_the_name_of_its_file() {
        let text = "router.get('/', list);\nbooks.get(\"/new/:id\", (c) => {\n\n  f();\n});\n\nlisten();\n\
            api.get('/client', { cache: false });\n@app.route('/about')\ndef about(): pass\n";
        let routes = declared_routes("routes/users.js".as_ref(), text);
        assert_eq!(Vec::from_iter(routes.iter().map(|it| &it.part)), ["users", "new", "about"]);
        assert!(routes[1].code.ends_with("f();\n});"));
        assert_eq!(declared_routes("routes/index.js".as_ref(), text)[0].part, "");
    }
}
