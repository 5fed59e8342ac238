//! The GET routes that a server's source declares in code, as with Express, Hono, Flask, FastAPI or
//! Django.

use std::{collections::HashSet, path::Path, sync::LazyLock};

use indexmap::IndexSet;
use regex::Regex;

use super::{
    edits::is_template,
    users::{Users, own_name},
};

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

/// The `part` of each route whose code uses `file`, which is a helper or a template, directly or
/// through other functions and templates.
pub fn routes_using(file: &Path, users: &Users) -> Vec<String> {
    let module = HashSet::from_iter(own_name(file).filter(|_| !is_template(file)));
    let (mut names, mut parts) = (HashSet::new(), IndexSet::new());
    for path in users.with_indirect(file, |_| false) {
        let Some(text) = users.text_of(path) else { continue };
        if is_template(path) {
            names.extend(path.file_stem().and_then(|it| it.to_str()));
            continue;
        }
        names.extend(imported_names(text, &module));
        for (name, code) in definitions(text) {
            if path == file || has_word_of(code, &names) {
                names.insert(name);
            }
        }
        let routes = declared_routes(path, text).into_iter();
        parts.extend(routes.filter(|it| has_word_of(it.code, &names)).map(|it| it.part));
    }
    parts.into_iter().collect()
}

/// The names that the imports of `module` bring in.
fn imported_names<'a>(text: &'a str, module: &HashSet<&str>) -> impl Iterator<Item = &'a str> {
    const KEYWORDS: [&str; 8] = ["as", "const", "from", "import", "let", "require", "type", "var"];
    let is_import = |line: &&str| words(line).any(|it| it == "import" || it == "require");
    let lines = text.lines().filter(is_import).filter(|line| has_word_of(line, module));
    let before_path = lines.filter_map(|line| line.split(['"', '\'']).next());
    let after_package = before_path.filter_map(|line| line.rsplit(" import ").next());
    after_package.flat_map(words).filter(|word| !KEYWORDS.contains(word))
}

/// The name and the code of each function, class and variable at the top level.
fn definitions(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?m-u)^(?:(?:export |default |async )*(?:def|class|function|const|let|var) (\w+)|(?:(?:module\.)?exports\.)?(\w+) *= )";
        Regex::new(pattern).expect("the pattern is valid")
    });
    DEFINITION.captures_iter(text).filter_map(|groups| {
        let (name, rest) = (groups.get(1).or(groups.get(2))?, &text[groups.get_match().start()..]);
        let is_outside =
            |at: &usize| rest[at + 1..].starts_with(|c: char| !c.is_whitespace() && c != ')');
        let end = rest.match_indices('\n').map(|(at, _)| at).find(is_outside);
        Some((name.as_str(), &rest[..end.unwrap_or(rest.len())]))
    })
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn has_word_of(code: &str, names: &HashSet<&str>) -> bool {
    // The name of a file may have hyphens.
    let file_names = code.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
    words(code).chain(file_names).any(|it| names.contains(it))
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

    #[test]
    fn a_helper_or_a_template_leads_to_the_routes_that_use_it() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("money.py", "def price(cents):\n    return cents / 100\n"),
            ("base.html", "<body>"),
            ("basket.html", "{% extends 'base.html' %}"),
            (
                "views.py",
                "from money import price\n\ndef home(request):\n    return 1\n\n\
                 def cart(\n    request,\n):\n    total = 1-price(1)\n\n    return render('basket.html')\n",
            ),
            (
                "urls.py",
                "from . import views\n  path('', views.home),\n  path('shop/', views.cart),",
            ),
            ("db.js", "export const rows = [];\n"),
            ("sales-tax.js", "module.exports = { vat(gross) {} };"),
            ("shop.js", "const { vat } = require('./sales-tax');\napp.get('/tax', () => vat(1));"),
            ("setup.js", "export function seed() {}\n"),
            (
                "app.js",
                "import { rows } from './db.js';\nimport { seed } from './setup.js';\nseed();\n\
                 app.get('/', home);\napp.get('/rows', (c) => c.json(rows));\n",
            ),
        ];
        let paths = files.map(|(name, text)| {
            std::fs::write(root.path().join(name), text).unwrap();
            root.path().join(name)
        });
        let users = Users::among(paths.into());
        let routes = |name| routes_using(&root.path().join(name), &users).join(" ");
        let edited = ["money.py", "base.html", "basket.html", "db.js", "sales-tax.js", "setup.js"];
        assert_eq!(edited.map(routes), ["shop", "shop", "shop", "rows", "tax", ""]);
    }
}
