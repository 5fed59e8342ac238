//! From the path that a tool or a source map gives to a file of the project.

use std::path::{Path, PathBuf};

use path_clean::PathClean;

use crate::{
    browser::Place,
    diagnose::{Problem, is_in_library},
};

#[derive(Default)]
pub struct Locator {
    /// Empty for a project on a host.
    pub project: PathBuf,
    /// What a relative path may be relative to, the likeliest first. The first is also assumed for
    /// a file that cannot be found.
    pub directories: Vec<PathBuf>,
    /// Newest first. Of several files that fit, an edited one is taken.
    pub edited: Vec<PathBuf>,
    pub sources: Vec<PathBuf>,
}

impl Locator {
    /// Makes the problem's paths relative to the project, if they are inside that.
    pub fn locate(&self, problem: Problem) -> Problem {
        let path = |file: String| self.find(&file).unwrap_or_else(|| self.assume(&file));
        let (file, prefix) = (problem.file.map(path), format!("{}/", self.project.display()));
        // A loader names the file that it cannot read, while the stack has only the one that wanted it.
        let words = problem.message.split([' ', ':', '\'', '"', '(', ')']);
        let mut named = words.filter(|word| word.starts_with(&prefix)).map(PathBuf::from);
        let better = match &file {
            Some(file) if self.edited.contains(file) => None,
            Some(_) => named.find(|path| path.is_file() && self.edited.first() == Some(path)),
            None => named.find(|path| self.sources.contains(path)),
        };
        let message = match self.project.parent() {
            Some(_) => {
                problem.message.replace(&format!("file://{prefix}"), "").replace(&prefix, "")
            }
            None => problem.message,
        };
        match better.map(|path| self.shown(&path)) {
            file @ Some(_) => Problem { message, file, line: None, column: None, ..problem },
            None => Problem { message, file: file.map(|path| self.shown(&path)), ..problem },
        }
    }

    /// The place in a stack that a person would open: the innermost that is in an edited file, or
    /// else in the project's own code.
    pub fn choose<'a>(&self, places: &'a [Place]) -> Option<(String, &'a Place)> {
        let own = places.iter().filter(|place| !is_in_library(&place.source));
        // The files of a task on a host are not here to be found.
        let find = |source: &str| match self.project.as_os_str().is_empty() {
            true => Some(self.assume(source.trim_start_matches('/'))),
            false => self.find(source),
        };
        let found: Vec<_> = own.filter_map(|place| Some((find(&place.source)?, place))).collect();
        let (path, place) =
            found.iter().find(|(path, _)| self.edited.contains(path)).or(found.first())?;
        Some((self.shown(path), place))
    }

    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.project).unwrap_or(path).to_string_lossy().into_owned()
    }

    fn find(&self, file: &str) -> Option<PathBuf> {
        // A dev server gives paths from its own root with a slash in front.
        let inner = Path::new(file.trim_start_matches('/'));
        let absolute = Path::new(file).is_absolute().then(|| PathBuf::from(file));
        let joined = self
            .directories
            .iter()
            .chain([&self.project])
            .map(|directory| directory.join(inner).clean());
        let mut fitting: Vec<_> = absolute
            .into_iter()
            .chain(joined)
            .filter(|path| path.is_file() || self.edited.contains(path))
            .collect();
        if fitting.is_empty() {
            let tail: PathBuf =
                inner.iter().skip_while(|part| *part == ".." || *part == ".").collect();
            fitting.extend(
                self.sources
                    .iter()
                    .filter(|path| path.ends_with(&tail) && tail.file_name().is_some())
                    .cloned(),
            );
        }
        self.edited.iter().find(|path| fitting.contains(path)).or(fitting.first()).cloned()
    }

    fn assume(&self, file: &str) -> PathBuf {
        self.directories.first().unwrap_or(&self.project).join(file).clean()
    }
}
