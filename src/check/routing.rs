//! Which address a file is served at, by the conventions of the frameworks that route by files.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    edits::is_config,
    users::{Users, relative_imports},
};

struct Convention {
    /// Patterns for a file's path in the app, each with what such a file is. The first that matches
    /// decides, and its group holds the levels of the address.
    files: &'static [(Kind, &'static str)],
    /// What separates those levels.
    separators: &'static [char],
    /// A level that begins with `@` is no part of the address. Elsewhere it takes any value.
    has_slots: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Page,
    /// It wraps the pages below it.
    Layout,
    /// It is never requested unasked, since even a GET may act.
    Endpoint,
}

/// Each with the folder that the framework's dev server makes in the app's own.
#[rustfmt::skip]
const CONVENTIONS: &[(&str, Convention)] = &[
    (".next", Convention { separators: &['/'], has_slots: true, files: &[
        (Kind::Page, r"(?:src/)?app/((?:[^_/][^/]*/)*)page\.(?:[jt]sx?|mdx)"),
        (Kind::Layout, r"(?:src/)?app/(.*/|)(?:layout|template|loading|error)\.[jt]sx?"),
        (Kind::Endpoint, r"(?:src/)?app/(.*/|)route\.[jt]s"),
        (Kind::Endpoint, r"(?:src/)?pages/(api/.*)\.[jt]s"),
        (Kind::Layout, r"(?:src/)?pages/()_\w+\.[jt]sx?"),
        (Kind::Page, r"(?:src/)?pages/(.*)\.(?:[jt]sx?|mdx)"),
    ] }),
    (".nuxt", Convention { separators: &['/'], has_slots: false, files: &[
        (Kind::Page, r"(?:app/|src/)?pages/(.*?)(?:\.client|\.server)?\.vue"),
        (Kind::Layout, r"(?:app/|src/)?()(?:app|layouts/.*)\.vue"),
        (Kind::Endpoint, r"server/(api/.*?)(?:\.(?:get|post|put|patch|delete))?\.[jt]s"),
        (Kind::Endpoint, r"server/routes/(.*?)(?:\.(?:get|post|put|patch|delete))?\.[jt]s"),
    ] }),
    (".svelte-kit", Convention { separators: &['/'], has_slots: false, files: &[
        (Kind::Page, r"src/routes/(.*/|)\+page[@.].*"),
        (Kind::Layout, r"src/routes/(.*/|)\+layout[@.].*"),
        (Kind::Endpoint, r"src/routes/(.*/|)\+server\.[jt]s"),
    ] }),
    (".astro", Convention { separators: &['/'], has_slots: false, files: &[
        (Kind::Page, r"src/pages/((?:[^_/][^/]*/)*[^_/][^/]*)\.(?:astro|mdx?|html)"),
        (Kind::Endpoint, r"src/pages/((?:[^_/][^/]*/)*[^_/][^/]*)\.[jt]s"),
    ] }),
    (".react-router", Convention { separators: &['/', '.'], has_slots: false, files: &[
        (Kind::Layout, r"app/()root\.[jt]sx"),
        (Kind::Layout, r"app/routes/(_[^i/.][^/.]*)(?:/route)?\.[jt]sx"),
        (Kind::Page, r"app/routes/([^/]*?)(?:/route)?\.(?:[jt]sx|mdx)"),
        (Kind::Endpoint, r"app/routes/([^/]*?)(?:/route)?\.[jt]s"),
    ] }),
];

/// For frameworks that make no such folder. The first that fits some file of the app is taken.
#[rustfmt::skip]
const GUESSED_CONVENTIONS: &[Convention] = &[
    // Vike.
    Convention { separators: &['/'], has_slots: false, files: &[
        (Kind::Page, r"(?:src/)?pages/(?:index/)?((?:[^_/][^/]*/)*)\+Page\..*"),
        (Kind::Layout, r"(?:src/)?pages/(?:index/)?((?:[^_/][^/]*/)*)\+.*"),
    ] },
    // What most others have in common, such as SolidStart, TanStack Router and Qwik.
    Convention { separators: &['/', '.'], has_slots: false, files: &[
        (Kind::Endpoint, r"(?:src/|app/)?(?:routes|pages)/(api[/.].*)\.[jt]sx?"),
        (Kind::Layout, r"(?:src/|app/)?(?:routes|pages)/(.*/|)(?:_[^/.]*|layout[^/]*)\.(?:[jt]sx|vue|svelte)"),
        (Kind::Page, r"(?:src/|app/)?(?:routes|pages)/((?:[^-/][^/]*/)*?[^-/][^/]*?)(?:[/.]route)?(?:\.lazy)?\.(?:[jt]sx|vue|svelte|mdx)"),
    ] },
];

/// A folder whose files a framework serves as pages.
pub struct App {
    pub root: PathBuf,
    /// Its convention is one of [`GUESSED_CONVENTIONS`].
    pub is_guessed: bool,
    convention: &'static Convention,
    patterns: Vec<(Kind, Regex)>,
    /// The files and addresses in React Router's `routes.ts`, which go before the convention.
    configured: Vec<(PathBuf, String)>,
    /// What its pages import, without the extension. Such a file may lie among them, and is no page.
    components: HashSet<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route {
    pub kind: Kind,
    /// `None` stands for a level that takes any value.
    levels: Vec<Option<String>>,
}

impl App {
    /// For a framework of [`CONVENTIONS`].
    pub fn at(root: &Path) -> Option<Self> {
        let (_, convention) = CONVENTIONS.iter().find(|(folder, _)| root.join(folder).is_dir())?;
        Some(Self::new(root, convention))
    }

    /// For any other. If a folder `routes` or `pages` has pages, and only generated code and
    /// configuration name it, then a framework must be finding them by their names.
    pub fn guessed_at(root: &Path, sources: &[PathBuf], users: &Users) -> Option<Self> {
        static FOLDER: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r#"["'`](?:(?:[.~@#$][^"'`\s]*|/?src)/(?:routes|pages)["'`/]|[~@#$]?(?:routes|pages)/)"#;
            Regex::new(pattern).expect("the pattern is valid")
        });
        let has_pages = |app: &Self| {
            sources.iter().any(|file| app.route_of(file).is_some_and(|it| it.kind == Kind::Page))
        };
        let mut app = GUESSED_CONVENTIONS.iter().map(|it| Self::new(root, it)).find(has_pages)?;
        let mut components = HashSet::new();
        for file in sources.iter().filter(|it| it.starts_with(root) && !is_config(it)) {
            let text = users.text_of(file).unwrap_or_default();
            if app.route_of(file).is_some() {
                components.extend(relative_imports(file, text).map(|it| it.with_extension("")));
            } else if FOLDER.is_match(text) && !file.to_string_lossy().contains(".gen.") {
                return None;
            }
        }
        (app.is_guessed, app.components) = (true, components);
        Some(app)
    }

    fn new(root: &Path, convention: &'static Convention) -> Self {
        let compile = |&(kind, pattern): &(Kind, &str)| {
            (kind, Regex::new(&format!("^{pattern}$")).expect("the pattern is valid"))
        };
        Self {
            root: root.to_owned(),
            is_guessed: false,
            convention,
            patterns: convention.files.iter().map(compile).collect(),
            configured: configured_routes(&root.join("app")),
            components: HashSet::new(),
        }
    }

    pub fn route_of(&self, file: &Path) -> Option<Route> {
        let inner = file.strip_prefix(&self.root).ok()?.to_str()?;
        let (kind, address) = match self.configured.iter().find(|(path, _)| path == file) {
            Some((_, address)) => (Kind::Page, address.as_str()),
            None => self.patterns.iter().find_map(|(kind, pattern)| {
                Some((*kind, pattern.captures(inner)?.get(1)?.as_str()))
            })?,
        };
        if kind == Kind::Page && self.components.contains(&file.with_extension("")) {
            return None;
        }
        let Convention { separators, has_slots, .. } = *self.convention;
        let names = address.split(separators).filter(|name| !(has_slots && name.starts_with('@')));
        Some(Route::new(kind, names))
    }
}

impl Route {
    /// `names` are those of the levels, as a file's path or a router's table has them.
    pub fn new<'a>(kind: Kind, names: impl Iterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.collect();
        names.pop_if(|last| *last == "index");
        // Groups, layouts and optional levels are no part of the address.
        names.retain(|name| {
            !name.is_empty() && !name.starts_with(['(', '_']) && !name.starts_with("[[")
        });
        let level = |name: &str| {
            (!name.contains(['[', '$', ':', '*', '@'])).then(|| escape(name.trim_end_matches('_')))
        };
        Self { kind, levels: names.into_iter().map(level).collect() }
    }

    /// Its address, unless some level of that takes any value.
    pub fn path(&self) -> Option<String> {
        Some(format!("/{}", self.levels.iter().cloned().collect::<Option<Vec<_>>>()?.join("/")))
    }

    /// The address as far as it is fixed, where a list of such pages would be.
    pub fn parent_path(&self) -> String {
        format!("/{}", self.levels.iter().map_while(Clone::clone).collect::<Vec<_>>().join("/"))
    }

    pub fn matches(&self, target: &str) -> bool {
        let path = target.split(['?', '#']).next().unwrap_or_default();
        let names: Vec<_> = path.split('/').filter(|name| !name.is_empty()).collect();
        names.len() == self.levels.len()
            && self
                .levels
                .iter()
                .zip(names)
                .all(|(level, name)| level.as_ref().is_none_or(|it| it == name))
    }

    pub fn is_below(&self, layout: &Self) -> bool {
        self.levels.starts_with(&layout.levels)
    }

    pub fn depth(&self) -> usize {
        self.levels.len()
    }
}

fn configured_routes(folder: &Path) -> Vec<(PathBuf, String)> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:index\(|route\(\s*["']([^"']*)["'],)\s*["'](?:\./)?([^"']+\.[jt]sx)["']"#)
            .expect("the pattern is valid")
    });
    let texts = ["routes.ts", "routes.js"]
        .into_iter()
        .filter_map(|name| fs::read_to_string(folder.join(name)).ok());
    let entries = |text: String| {
        let entry = |groups: regex::Captures| {
            (folder.join(&groups[2]), groups.get(1).map_or("", |it| it.as_str()).to_owned())
        };
        ENTRY.captures_iter(&text).map(entry).collect::<Vec<_>>()
    };
    texts.flat_map(entries).collect()
}

/// A file's name as part of a URL, in which these characters mean something else.
pub fn escape(file: &str) -> String {
    file.replace('%', "%25").replace('?', "%3F").replace('#', "%23")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_the_address_that_its_framework_gives_it() {
        let table = "
            .next app/page.js Page /
            .next src/app/(shop)/cart/page.tsx Page /cart
            .next app/blog/layout.tsx Layout /blog
            .next pages/docs/why?.mdx Page /docs/why%3F
            .next pages/index.tsx Page /
            .next app/post/[id]/page.tsx Page /post/7
            .next pages/api/reset.ts Endpoint /api/reset
            .next app/_parts/page.tsx
            .next app/page.css
            .nuxt app/pages/users/index.vue Page /users
            .nuxt server/api/users.get.ts Endpoint /api/users
            .svelte-kit src/routes/about/+page.server.js Page /about
            .svelte-kit src/routes/[[lang]]/(app)/+layout.svelte Layout /
            .astro src/pages/posts/first.md Page /posts/first
            .astro src/pages/_draft.astro
            .react-router app/routes/_index.tsx Page /
            .react-router app/routes/_shop.blog_.$slug/route.tsx Page /blog/x
            .react-router app/routes/home.tsx Page /
            .react-router app/shop/cart.tsx Page /basket
            .next app/@side/cart/page.tsx Page /cart";
        for row in table.trim().lines() {
            let words: Vec<_> = row.split_whitespace().collect();
            let root = tempfile::tempdir().unwrap();
            [words[0], "app"]
                .iter()
                .for_each(|folder| fs::create_dir(root.path().join(folder)).unwrap());
            fs::write(
                root.path().join("app/routes.ts"),
                "[index('routes/home.tsx'), route('basket', './shop/cart.tsx')]",
            )
            .unwrap();
            let route = App::at(root.path()).unwrap().route_of(&root.path().join(words[1]));
            let found =
                route.map(|it| (format!("{:?}", it.kind), it.matches(words.get(3).unwrap_or(&""))));
            assert_eq!(found, words.get(2).map(|kind| (kind.to_string(), true)), "{row}");
        }
    }

    /// The first file's kind and address, with `7` for a value. Each file is its name, and its text.
    fn guess(files: &[(&str, &str)]) -> Option<String> {
        let root = tempfile::tempdir().unwrap();
        let write = |(name, text): &(&str, &str)| {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(&path, text))
                .unwrap();
            path
        };
        let sources: Vec<_> = files.iter().map(write).collect();
        let app = App::guessed_at(root.path(), &sources, &Users::among(sources.clone()))?;
        let Route { kind, levels } = app.route_of(&sources[0])?;
        let levels: Vec<_> = levels.iter().map(|it| it.as_deref().unwrap_or("7")).collect();
        Some(format!("{kind:?} /{}", levels.join("/")))
    }

    #[test]
    fn the_address_of_a_file_is_guessed_for_other_frameworks() {
        let home = ("src/routes/index.tsx", "import Row from './Row'");
        let config = ("vite.config.ts", "routes: './src/routes'");
        let generated = ("src/routeTree.gen.ts", "import { Route } from './routes/index'");
        for (file, expected) in [
            ("src/routes/(shop)/cart.tsx", Some("Page /cart")),
            ("src/routes/about/index.tsx", Some("Page /about")),
            ("src/routes/posts.$id.lazy.tsx", Some("Page /posts/7")),
            ("src/routes/posts/route.tsx", Some("Page /posts")),
            ("src/routes/__root.tsx", Some("Layout /")),
            ("src/routes/api/reset.tsx", Some("Endpoint /api/reset")),
            ("src/routes/-parts/Row.tsx", None),
            ("src/routes/Row.tsx", None),
            ("pages/item/@id/+Page.vue", Some("Page /item/7")),
            ("pages/index/+Page.vue", Some("Page /")),
        ] {
            assert_eq!(
                guess(&[(file, ""), home, config, generated]).as_deref(),
                expected,
                "{file}"
            );
        }
        assert_eq!(guess(&[("pages/todo/List.jsx", ""), ("pages/todo/+Page.jsx", "")]), None);
    }

    #[test]
    fn nothing_is_guessed_where_the_app_loads_its_pages_itself() {
        for text in [
            "import Cart from './pages/Cart'",
            "import(/* chunk */ '/src/pages/Cart.jsx')",
            "import(`../pages/${name}.jsx`)",
            "import { Cart } from '@/pages'",
            "import Cart from 'pages/Cart'",
        ] {
            assert_eq!(guess(&[("src/pages/Cart.jsx", ""), ("src/main.js", text)]), None, "{text}");
        }
        let link = ("src/main.js", "<a href='/pages/1'>; const key = 'pages';");
        assert_eq!(guess(&[("src/pages/Cart.jsx", ""), link]).as_deref(), Some("Page /Cart"));
    }
}
