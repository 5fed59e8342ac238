//! Finds the browsers that are installed. Nothing is downloaded.

use std::{
    cmp::Reverse,
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::report::Unavailable;
use crate::{os::files::is_executable, store::files};

pub const BROWSER_VARIABLE: &str = "TASKWARD_BROWSER";

const SHELL_NAMES: [&str; 3] =
    ["chromium-headless-shell", "chrome-headless-shell", "headless_shell"];
const BROWSER_NAMES: [&str; 7] = [
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "chrome",
    "microsoft-edge",
    "microsoft-edge-stable",
];
/// A client with a window may have started us with a short `PATH`.
const USUAL_FOLDERS: [&str; 4] = ["/usr/bin", "/usr/local/bin", "/opt/google/chrome", "/snap/bin"];
const MAC_APPLICATIONS: [&str; 5] = [
    "Google Chrome",
    "Chromium",
    "Microsoft Edge",
    "Google Chrome Canary",
    "Google Chrome for Testing",
];
const PLAYWRIGHT_CACHES: [&str; 2] = [".cache/ms-playwright", "Library/Caches/ms-playwright"];

/// Which browser the user wants.
#[derive(Debug, PartialEq, Eq)]
pub enum Choice {
    Any,
    None,
    /// A path, or a name on the `PATH`.
    Named(PathBuf),
}

impl Choice {
    pub fn from_environment() -> Self {
        match env::var_os(BROWSER_VARIABLE).filter(|value| !value.is_empty()) {
            None => Self::Any,
            Some(value) if value == "none" => Self::None,
            Some(value) => Self::Named(value.into()),
        }
    }

    /// The programs to try, the best first. The list is never empty.
    pub fn programs(&self) -> Result<Vec<PathBuf>, Unavailable> {
        let places = Places::from_environment();
        match self {
            Self::None => Err(Unavailable::NotInstalled),
            Self::Any => {
                Some(places.browsers()).filter(|it| !it.is_empty()).ok_or(Unavailable::NotInstalled)
            }
            Self::Named(name) => places.named(name).map(|path| vec![path]).ok_or_else(|| {
                Unavailable::Failed(format!(
                    "{BROWSER_VARIABLE} names {}, which is not a program; correct it or unset it",
                    name.display()
                ))
            }),
        }
    }
}

/// The folders in which a browser may be.
struct Places {
    programs: Vec<PathBuf>,
    applications: Vec<PathBuf>,
    playwright: Vec<PathBuf>,
}

impl Places {
    fn from_environment() -> Self {
        let home = env::home_dir().unwrap_or_default();
        let path = env::var_os("PATH").unwrap_or_default();
        let variable = |name| env::var_os(name).map(PathBuf::from);
        let playwright = variable("PLAYWRIGHT_BROWSERS_PATH")
            .into_iter()
            .chain(variable("XDG_CACHE_HOME").map(|cache| cache.join("ms-playwright")))
            .chain(PLAYWRIGHT_CACHES.map(|cache| home.join(cache)));
        Self {
            programs: env::split_paths(&path).chain(USUAL_FOLDERS.map(PathBuf::from)).collect(),
            applications: vec!["/Applications".into(), home.join("Applications")],
            playwright: playwright.collect(),
        }
    }

    fn named(&self, name: &Path) -> Option<PathBuf> {
        if name.components().count() > 1 {
            return std::path::absolute(name).ok().filter(|path| is_executable(path));
        }
        inside(&self.programs, &[name]).into_iter().find(|path| is_usable(path))
    }

    /// Headless shells come first, since they take half the memory and a third of the time.
    fn browsers(&self) -> Vec<PathBuf> {
        let bundles = MAC_APPLICATIONS.map(|name| format!("{name}.app/Contents/MacOS/{name}"));
        let builds = self.playwright_builds("chromium-");
        let candidates = [
            inside(&self.programs, &SHELL_NAMES),
            inside(&self.playwright_builds("chromium_headless_shell-"), &SHELL_NAMES),
            inside(&self.programs, &BROWSER_NAMES),
            inside(&self.applications, &bundles),
            inside(&builds, &["chrome"]),
            inside(&builds, &bundles),
        ];
        let mut real_paths = std::collections::HashSet::new();
        let usable = candidates.into_iter().flatten().filter(|path| is_usable(path));
        usable.filter(|path| real_paths.insert(path.canonicalize().ok())).collect()
    }

    /// Folders such as `chromium-1200/chrome-linux64`, the newest first.
    fn playwright_builds(&self, prefix: &str) -> Vec<PathBuf> {
        let revision = |path: &PathBuf| -> Option<u32> {
            path.file_name()?.to_str()?.strip_prefix(prefix)?.parse().ok()
        };
        let mut builds: Vec<_> = self.playwright.iter().flat_map(|it| entries(it)).collect();
        builds.retain(|build| revision(build).is_some());
        builds.sort_by_key(|build| Reverse(revision(build)));
        builds.iter().flat_map(|build| entries(build)).collect()
    }
}

/// A relative folder on the `PATH` would let a project supply the browser of every other.
fn is_usable(path: &Path) -> bool {
    path.is_absolute() && is_executable(path)
}

fn inside(folders: &[PathBuf], names: &[impl AsRef<OsStr>]) -> Vec<PathBuf> {
    names.iter().flat_map(|name| folders.iter().map(|folder| folder.join(name.as_ref()))).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    files::names(folder).unwrap_or_default().into_iter().map(|name| folder.join(name)).collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn shells_come_first_then_installed_browsers_then_the_newest_playwright_build() {
        let root = tempfile::tempdir().expect("a folder");
        let expected = [
            "bin/chromium-headless-shell",
            "cache/chromium_headless_shell-1200/chrome-headless-shell-mac-arm64/chrome-headless-shell",
            "cache/chromium_headless_shell-999/chrome-linux/headless_shell",
            "bin/google-chrome",
            "bin/microsoft-edge",
            "apps/Google Chrome.app/Contents/MacOS/Google Chrome",
            "cache/chromium-1200/chrome-linux64/chrome",
            "cache/chromium-1100/chrome-mac/Chromium.app/Contents/MacOS/Chromium",
        ]
        .map(|path| root.path().join(path));
        for path in expected.iter().chain([&root.path().join("cache/firefox-1/firefox/chrome")]) {
            files::write(path, "").expect("a file");
            fs::set_permissions(path, fs::Permissions::from_mode(0o700)).expect("a program");
        }
        files::write(&root.path().join("bin/chromium"), "not executable").expect("a file");
        let [programs, applications, playwright] =
            ["bin", "apps", "cache"].map(|name| vec![root.path().join(name); 2]);
        assert_eq!(Places { programs, applications, playwright }.browsers(), expected);
    }
}
