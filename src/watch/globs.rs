//! One `watch` glob: which files it matches, and which folders could hold a match.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobMatcher};

use crate::{
    error::{Error, Result, excerpt},
    os::follow_symlinks,
};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];
/// This is far beyond any real glob, and small enough that every glob compiles.
const MAX_BYTES: usize = 1024;

/// Refuses a glob that could not be watched.
pub fn check_glob(glob: &str) -> Result<()> {
    let refuse =
        |why: &str| Error::invalid(format!("the watch glob {:?} {why}", excerpt(glob, 80)));
    let (_, wild) = split(glob);
    if glob.len() > MAX_BYTES || glob.matches('{').count() > 32 {
        Err(refuse("is too long or has too many braces; split it into several"))
    } else if wild.split('/').any(|level| level == "..") {
        Err(refuse("has .. after a wildcard; put .. at its start"))
    } else {
        parse(wild).map(drop).map_err(|error| {
            refuse(&format!("is malformed ({}); put \\ before a literal [ or {{", error.kind()))
        })
    }
}

/// A glob, anchored in the file system.
pub struct Pattern {
    /// The real path of what the glob spells out before its first wildcard.
    pub base: PathBuf,
    /// What it matches below `base`.
    matchers: Vec<GlobMatcher>,
    /// What each level of folders below `base` must match.
    levels: Vec<GlobMatcher>,
    /// Whether any folder below those levels can hold a match.
    is_deep: bool,
}

impl Pattern {
    pub fn new(root: &Path, glob: &str) -> Result<Self> {
        check_glob(glob)?;
        let (literal, wild) = split(glob);
        let mut levels: Vec<_> =
            wild.split('/').filter(|level| !matches!(*level, "" | ".")).collect();
        let mut globs = vec![levels.join("/")];
        // A last level without a wildcard may name a folder, and then matches all below it.
        if wild.ends_with('/') || levels.last().is_none_or(|last| !last.contains(['*', '?'])) {
            levels.push("**");
            globs.push(levels.join("/"));
        }
        // A level does not parse alone when braces span a slash; any folder may match from there.
        let fixed = |level: &&str| parse(level).ok().filter(|_| !level.contains("**"));
        let mut fixed: Vec<_> = levels.iter().map_while(fixed).collect();
        let is_deep = fixed.len() < levels.len();
        if !is_deep {
            fixed.pop();
        }
        Ok(Self {
            base: follow_symlinks(&root.join(literal)).target,
            matchers: globs
                .iter()
                .flat_map(|glob| parse(glob))
                .map(|g| g.compile_matcher())
                .collect(),
            levels: fixed.iter().map(Glob::compile_matcher).collect(),
            is_deep,
        })
    }

    pub fn matches(&self, file: &Path) -> bool {
        let matches = |below| self.matchers.iter().any(|matcher| matcher.is_match(below));
        file.strip_prefix(&self.base).is_ok_and(matches)
    }

    /// Whether everything below `folder` matches.
    pub fn matches_all_below(&self, folder: &Path) -> bool {
        let is_recursive = |matcher: &&GlobMatcher| matcher.glob().glob().ends_with("**");
        let covers = |below: &Path| {
            self.matchers.iter().filter(is_recursive).any(|all| all.is_match(below.join("*")))
        };
        folder.strip_prefix(&self.base).is_ok_and(covers)
    }

    /// Whether a file in `folder`, or deeper, could match. False above `base`.
    pub fn may_match_below(&self, folder: &Path) -> bool {
        let fits = |(depth, name)| {
            self.levels.get(depth).map_or(self.is_deep, |level: &GlobMatcher| level.is_match(name))
        };
        folder.strip_prefix(&self.base).is_ok_and(|below| below.iter().enumerate().all(fits))
    }
}

/// The levels before the first one that has a wildcard, and the rest.
fn split(glob: &str) -> (&str, &str) {
    let Some(wildcard) = glob.find(SPECIAL) else { return (glob, "") };
    glob.split_at(glob[..wildcard].rfind('/').map_or(0, |slash| slash + 1))
}

fn parse(glob: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(glob).literal_separator(true).empty_alternates(true).build()
}
