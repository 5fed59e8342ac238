//! Which source files use a given one, as far as their text shows.
//!
//! A file counts as a user if it has the other's name where an import, a tag or a call would. That
//! needs no knowledge of a language or of its aliases, and errs towards too many.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{LazyLock, OnceLock},
};

use indexmap::{IndexMap, IndexSet};
use path_clean::PathClean;
use regex::Regex;

use super::edits::has_extension;

const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_TOTAL_BYTES: usize = 32 << 20;
const MAX_USERS: usize = 100;
/// A file with such a name is known by the name of its folder.
const ENTRY_NAMES: &[&str] = &["index", "__init__", "mod", "route", "+server", "src", "lib"];

pub struct Users {
    paths: Vec<PathBuf>,
    /// Read on first use.
    texts: OnceLock<IndexMap<PathBuf, String>>,
}

impl Users {
    pub fn among(paths: Vec<PathBuf>) -> Self {
        Self { paths, texts: OnceLock::new() }
    }

    pub fn of(&self, file: &Path) -> impl Iterator<Item = &Path> {
        let (names, file) = (self.names_of(file), file.to_owned());
        let whole_name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_user = move |&(path, text): &(&PathBuf, &String)| {
            let is_named = || text.contains(&format!(" {whole_name}\n"));
            *path != file && (names.iter().any(|name| mentions(text, name)) || is_named())
        };
        self.texts().iter().filter(is_user).map(|(path, _)| path.as_path())
    }

    /// `file`, its users, theirs and so on, nearest first. It goes no further from a file for which
    /// `is_end` holds.
    pub fn with_indirect<'a>(
        &'a self,
        file: &'a Path,
        is_end: impl Fn(&Path) -> bool,
    ) -> IndexSet<&'a Path> {
        let (mut found, mut next) = (IndexSet::from([file]), 0);
        while let Some(&path) = found.get_index(next).filter(|_| next < MAX_USERS) {
            if !is_end(path) {
                found.extend(self.of(path));
            }
            next += 1;
        }
        found
    }

    /// The files that seem to have been in `folders`: a neighbour imports them by a relative path,
    /// or Python has left its compiled copy.
    pub fn named_but_absent(&self, folders: &[PathBuf]) -> Vec<PathBuf> {
        let mut named = Vec::new();
        for folder in folders {
            let compiled = fs::read_dir(folder.join("__pycache__")).into_iter().flatten().flatten();
            let stem = |entry: fs::DirEntry| {
                Some(entry.file_name().to_str()?.split('.').next()?.to_owned())
            };
            named.extend(compiled.filter_map(stem).map(|stem| folder.join(stem + ".py")));
        }
        for (path, text) in (!folders.is_empty()).then(|| self.texts()).into_iter().flatten() {
            let targets = relative_imports(path, text);
            let with_extension = |target: PathBuf| match target.extension() {
                Some(_) => target,
                None => target.with_extension(path.extension().unwrap_or_default()),
            };
            named.extend(
                targets
                    .filter(|it| {
                        !it.is_dir() && folders.iter().any(|folder| it.parent() == Some(folder))
                    })
                    .map(with_extension),
            );
        }
        named.retain(|file| {
            !self.paths.iter().any(|path| {
                path.with_extension("") == file.with_extension("")
                    || path.with_extension("") == *file
            })
        });
        named
    }

    pub fn text_of(&self, file: &Path) -> Option<&str> {
        self.texts().get(file).map(String::as_str)
    }

    /// Its own name, and those of its functions, which some frameworks import by themselves.
    fn names_of(&self, file: &Path) -> Vec<String> {
        static EXPORT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m-u)^export (?:const|(?:async )?function) ([a-z]+[A-Z]\w*)")
                .expect("the pattern is valid")
        });
        let exports = EXPORT
            .captures_iter(self.text_of(file).unwrap_or_default())
            .map(|groups| groups[1].to_owned());
        own_name(file).map(str::to_owned).into_iter().chain(exports).collect()
    }

    fn texts(&self) -> &IndexMap<PathBuf, String> {
        self.texts.get_or_init(|| {
            let is_code = |path: &&PathBuf| {
                !has_extension(path, &["json", "md"])
                    && path.metadata().is_ok_and(|it| it.len() <= MAX_FILE_BYTES)
            };
            let mut total = 0;
            let texts = self
                .paths
                .iter()
                .filter(is_code)
                .filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?)));
            texts
                .take_while(|(_, text)| {
                    total += text.len();
                    total <= MAX_TOTAL_BYTES
                })
                .collect()
        })
    }
}

/// What `file`, whose text is `text`, imports by a relative path. The extension may be missing.
pub fn relative_imports(file: &Path, text: &str) -> impl Iterator<Item = PathBuf> {
    static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:from|import|require\() *["'](\.\.?/[^"'?]+)["']"#)
            .expect("the pattern is valid")
    });
    RELATIVE.captures_iter(text).map(move |groups| file.with_file_name(&groups[1]).clean())
}

/// The name by which other files know `file`.
pub fn own_name(file: &Path) -> Option<&str> {
    let mut stems = file.iter().rev().filter_map(|part| part.to_str()?.split('.').next());
    stems.find(|stem| !stem.is_empty() && !stem.starts_with('[') && !ENTRY_NAMES.contains(stem))
}

fn mentions(text: &str, name: &str) -> bool {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    text.match_indices(name).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
        // Nuxt puts the names of a component's folders before its own.
        let is_tag = before.trim_end_matches(is_in_word).ends_with('<')
            && name.starts_with(char::is_uppercase);
        let is_reference = before.ends_with('/')
            || after.starts_with('(')
            || (before.ends_with(['"', '\'', '.']) && after.starts_with(['"', '\'', '.', ':']))
            || ["import ", "from ", "mod ", "use "].iter().any(|keyword| line.starts_with(keyword));
        !after.starts_with(is_in_word)
            && (is_tag || (is_reference && !before.ends_with(is_in_word)))
    })
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn imports_tags_and_calls_are_mentions_and_prose_is_not() {
        for text in [
            "import x from '@/lib/Cart'",
            "require(\"./Cart.js\")",
            "<ShopCart />",
            "Cart(1)",
            "from shop import Cart",
            "include('shop.Cart')",
        ] {
            assert!(mentions(text, "Cart"), "{text}");
        }
        for text in
            ["<p>Your Cart is empty</p>", "import x from './Carts'", "myCart(1)", "'/Cart-old'"]
        {
            assert!(!mentions(text, "Cart"), "{text}");
        }
    }
}
