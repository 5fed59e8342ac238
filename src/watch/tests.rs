//! Real files, changed by shell commands as editors and build tools change them.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc::{self, Receiver},
    time::Duration,
};

use notify::{Event, EventKind, event::Flag};
use proptest::{prelude::*, test_runner::RngSeed};
use tempfile::TempDir;

use super::{globs::Pattern, *};

/// Set where the system has been made to refuse watches.
const EXHAUSTED: &str = "TASKWARD_TEST_EXHAUSTED";

struct Folder {
    path: PathBuf,
    _cleanup: TempDir,
}

impl Folder {
    fn after(script: &str) -> Self {
        let temporary = TempDir::new().unwrap();
        let folder = Self { path: temporary.path().canonicalize().unwrap(), _cleanup: temporary };
        folder.run(script);
        folder
    }

    fn run(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(&self.path).status();
        assert!(status.unwrap().success(), "{script}");
    }

    /// Runs `script`, and returns the reports up to the first that `is_wanted`.
    fn reports_after<T>(
        &self,
        script: &str,
        reports: &Receiver<T>,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Vec<T> {
        // Late reports of an earlier step must not be taken for this one.
        while reports.recv_timeout(Duration::from_millis(40)).is_ok() {}
        self.run(script);
        let mut all = Vec::new();
        while !all.last().is_some_and(&is_wanted) {
            let next = reports.recv_timeout(Duration::from_secs(20));
            all.push(next.unwrap_or_else(|_| panic!("`{script}` went unnoticed")));
        }
        all
    }

    /// Watches `globs` in its subfolder `p`.
    fn watch(&self, globs: &[&str]) -> (TreeWatcher, Receiver<PathBuf>) {
        let (sender, reports) = mpsc::channel();
        let (root, globs) = (self.path.join("p"), Vec::from_iter(globs.iter().map(|&g| g.into())));
        let top = self.path.clone();
        let report = move |path: &Path| drop(sender.send(path.strip_prefix(&top).unwrap().into()));
        (TreeWatcher::new(&root, &globs, report).unwrap(), reports)
    }
}

/// After each step, the watcher must report `p/f` holding that step's text.
fn follows_file(setup: &str, steps: &[(&str, &str)]) {
    let folder = Folder::after(setup);
    let (file, (sender, reports)) = (folder.path.join("p/f"), mpsc::channel());
    let files = [file.clone(), folder.path.join("other")];
    let read = move || fs::read_to_string(&file).unwrap_or_else(|_| "gone".to_owned());
    let mut watcher = FileWatcher::new(move || drop(sender.send(read())));
    watcher.set(&files);
    for (script, text) in steps {
        folder.reports_after(script, &reports, |now| now.trim() == *text);
    }
    assert_eq!(watcher.degraded().is_some(), env::var_os(EXHAUSTED).is_some());
}

/// After each step, the watcher must report that step's path.
fn follows_tree(setup: &str, globs: &[&str], steps: &[(&str, &str)]) {
    let folder = Folder::after(setup);
    let (watcher, reports) = folder.watch(globs);
    for (script, path) in steps {
        folder.reports_after(script, &reports, |changed| changed == Path::new(path));
    }
    assert_eq!(watcher.degraded().is_some(), env::var_os(EXHAUSTED).is_some());
}

#[test]
#[rustfmt::skip]
fn sees_a_file_however_it_is_saved() {
    follows_file("mkdir p; echo 0 >p/f", &[
        ("echo 1 >p/f", "1"),
        ("echo 2 >p/new; mv p/new p/f", "2"),
        ("mv p/f p/f~; echo 3 >p/f; rm p/f~", "3"),
        ("rm p/f", "gone"),
        ("echo 4 >p/f", "4"),
    ]);
}

#[test]
#[rustfmt::skip]
fn sees_a_file_through_symlinks() {
    follows_file("mkdir p a b; echo 0 >a/f; ln -s ../a/f p/f", &[
        ("echo 1 >a/f", "1"),
        ("echo 2 >a/new; mv a/new a/f", "2"),
        ("echo 3 >b/f; ln -sf ../b/f p/f", "3"),
        ("echo 4 >b/f", "4"),
        ("rm -r p; ln -s a p", "2"),
        ("echo 5 >a/f", "5"),
    ]);
}

#[test]
#[rustfmt::skip]
fn sees_a_file_whose_folder_comes_later_or_is_replaced() {
    follows_file("true", &[
        ("mkdir p; echo 1 >p/f", "1"),
        ("mkdir q; echo 2 >q/f; mv p old; mv q p", "2"),
        ("echo 3 >p/f", "3"),
        ("rm -r p; mkdir p; echo 4 >p/f", "4"),
        ("echo 5 >p/f", "5"),
    ]);
}

#[test]
#[rustfmt::skip]
fn sees_new_moved_and_removed_folders() {
    follows_tree("mkdir p", &["src/**/*.rs"], &[
        ("mkdir -p p/src/a/b; echo >p/src/a/b/x.rs", "p/src/a/b/x.rs"),
        ("echo >p/src/a/b/y.rs", "p/src/a/b/y.rs"),
        ("mv p/src/a p/src/c", "p/src/a/b"),
        ("echo >p/src/c/b/z.rs", "p/src/c/b/z.rs"),
        ("rm p/src/c/b/x.rs", "p/src/c/b/x.rs"),
        ("rm -r p/src; mkdir p/src; echo >p/src/é.rs", "p/src/é.rs"),
    ]);
}

#[test]
#[rustfmt::skip]
fn sees_a_tree_whose_root_is_replaced() {
    follows_tree("mkdir -p p/d", &["**/*.js"], &[
        ("rm -r p; mkdir p; echo >p/a.js", "p/a.js"),
        ("mkdir -p q/d; echo >q/d/b.js; mv p old; mv q p", "p/d/b.js"),
        ("echo >p/d/c.js", "p/d/c.js"),
        ("rm -r p", "p/d/c.js"),
        ("mkdir p; echo >p/e.js", "p/e.js"),
    ]);
}

#[test]
#[rustfmt::skip]
fn sees_what_is_named_outright_or_no_longer_ignored() {
    let setup = "mkdir -p p/dist p/gen lib real; ln -s ../real p/link; printf 'dist\ngen\n' >p/.gitignore";
    follows_tree(setup, &["**/*.js", "dist", "../lib/*.c", "link/*.h"], &[
        ("echo >p/dist/a.css", "p/dist/a.css"),
        ("echo >lib/a.c", "lib/a.c"),
        ("echo >real/a.h", "real/a.h"),
        ("echo >p/.gitignore; echo >p/mark.js", "p/mark.js"),
        ("echo >p/gen/a.js", "p/gen/a.js"),
    ]);
}

#[test]
fn sees_a_touch_in_a_tree_but_no_new_mode_owner_or_link() {
    let folder = Folder::after("mkdir -p p/d; touch -t 200101010000 p/d/a p/b; echo >p/c");
    let (_watcher, reports) = folder.watch(&["**"]);
    let unchanged = "chmod -R g+w p; chmod +x p/d/a p/c; chown -R $(id -u) p; ln p/c l; rm l";
    for touch in ["touch p/b", "touch -t 200202020000 p/b; chmod +x p/b"] {
        let script = format!("{unchanged}; {touch}");
        let reported = folder.reports_after(&script, &reports, |path| path.ends_with("b"));
        assert_eq!(reported, [Path::new("p/b")]);
    }
}

#[test]
fn sees_a_touch_of_a_named_file_but_no_new_mode() {
    let folder = Folder::after("touch -t 200101010000 a; mkdir later");
    let (marker, (sender, reports)) = (folder.path.join("later/b"), mpsc::channel());
    let files = [folder.path.join("a"), marker.clone()];
    let mut watcher = FileWatcher::new(move || sender.send(marker.exists()).unwrap_or(()));
    watcher.set(&files);
    // The pause outlasts one poll, so a report of the mode would come before the marker exists.
    let script = "chmod +x a; sleep 0.7; touch later/b";
    assert_eq!(folder.reports_after(script, &reports, |has_marker| *has_marker), [true]);
    folder.reports_after("touch a", &reports, |_| true);
}

#[tokio::test]
async fn an_error_after_the_start_wakes_the_owner_and_polling_takes_over() {
    let folder = Folder::after("mkdir p; echo >p/a");
    let (mut watcher, reports) = std::thread::scope(|scope| {
        scope.spawn(|| folder.watch(&["*"])).join().expect("it can be set up on another thread")
    });
    assert_eq!(watcher.degraded(), None);
    for (cause, effect) in [("first", "files are polled"), ("second", "may be missed")] {
        watcher.inject(Err(notify::Error::io(io::Error::other(cause))));
        let why = tokio::time::timeout(Duration::from_secs(20), watcher.next_degradation());
        let why = why.await.unwrap();
        assert!(why.contains(cause) && why.contains(effect), "{why}");
        assert!(watcher.watches(&folder.path.join("p")) && reports.try_recv().is_err());
    }
    folder.reports_after("echo >p/b", &reports, |path| path.ends_with("b"));
}

#[test]
fn lost_events_are_a_change_only_if_a_file_differs() {
    let folder = Folder::after("mkdir -p p/d; echo >p/d/a; ln p/d/a outside");
    let (watcher, reports) = folder.watch(&["**"]);
    let overflow = || watcher.inject(Ok(Event::new(EventKind::Other).set_flag(Flag::Rescan)));
    overflow();
    assert!(reports.recv_timeout(Duration::from_millis(300)).is_err());
    // A write through a link in an unwatched folder sends no event.
    folder.run("echo more >>outside");
    overflow();
    assert_eq!(reports.recv_timeout(Duration::from_secs(20)).unwrap(), Path::new("p/d"));
}

#[test]
fn a_new_gitignore_changes_the_watches_below_its_own_folder() {
    let folder = Folder::after("mkdir -p p/a/dist p/a/src p/b/dist; echo src >p/a/.gitignore");
    let (watcher, reports) = folder.watch(&["**/*.js"]);
    let checkout = "echo dist >p/a/.gitignore; echo >p/mark.js";
    folder.reports_after(checkout, &reports, |path| path.ends_with("mark.js"));
    let is_watched = |name: &str| watcher.watches(&folder.path.join("p").join(name));
    assert_eq!(["a/dist", "a/src", "b/dist"].map(is_watched), [false, true, true]);
}

#[test]
fn ignored_files_are_neither_reported_nor_registered() {
    let folder = Folder::after(
        r"mkdir -p p/.git p/node_modules/a/b p/src p/docs; cd p; echo >read
          printf '\357\273\277node_modules/\r\n*.log\r\n' >.gitignore; echo '!keep.log' >src/.gitignore",
    );
    let (watcher, reports) = folder.watch(&["**", "!docs"]);
    let noise = "cd p; mkdir -p src/node_modules/c; cat read >/dev/null
        touch node_modules/a/x src/node_modules/c/x .git/index a.log docs/a .a.swp a~ src/keep.log";
    let reported = folder.reports_after(noise, &reports, |path| path.ends_with("keep.log"));
    assert_eq!(reported, [Path::new("p/src/keep.log")]);
    let folders = ["src", "node_modules", "node_modules/a", "src/node_modules", ".git", "docs"];
    let is_watched = |name: &&str| watcher.watches(&folder.path.join("p").join(name));
    assert_eq!(Vec::from_iter(folders.into_iter().filter(is_watched)), ["src"]);
}

/// Runs the `sees_` tests again in a user namespace, whose limits bind no other process.
#[test]
fn exhausted_inotify_falls_back_to_polling() {
    let limited = |limit: &str| {
        let mut command = Command::new("unshare");
        let script = format!("echo {limit}; exec \"$@\"");
        command.args(["--user", "--map-root-user", "sh", "-ec", &script, "sh"]);
        command
    };
    for limit in
        ["0 >/proc/sys/user/max_inotify_instances", "1 >/proc/sys/user/max_inotify_watches"]
    {
        if !limited(limit).arg("true").output().is_ok_and(|output| output.status.success()) {
            return eprintln!("skipped: this system has no user namespaces with inotify limits");
        }
        let mut tests = limited(limit);
        tests.arg(env::current_exe().unwrap()).args(["watch::tests::sees_", "--test-threads=8"]);
        let output = tests.env(EXHAUSTED, "1").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("ok. 8 passed"), "{limit}: {report}");
    }
}

#[test]
fn globs_match_from_the_root() {
    for (glob, hit, miss) in [
        ("*.py", "a.py", "sub/a.py"),
        ("./src/**/*.rs", "src/a.rs", "a.rs"),
        ("src", "src/a/b", "src2/a"),
        ("*/conf/", "a/conf/x/y", "a/b/conf/x"),
        ("{a/b,c}/*.{js,ts}", "a/b/x.ts", "a/x.ts"),
        (r"app/\[id\]/*", "app/[id]/x", "app/i/x"),
    ] {
        let root = Path::new("/no/such/root");
        let (pattern, hit) = (Pattern::new(root, glob).unwrap(), root.join(hit));
        assert!(pattern.matches(&hit) && pattern.may_match_below(hit.parent().unwrap()), "{glob}");
        assert!(!pattern.matches(&root.join(miss)), "{glob}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_glob_that_passes_the_check_compiles(glob in r"(\PC|[*?/.,!{}\[\]\\-]|\*\*){0,12}") {
        let compiled = Pattern::new(Path::new("/no/such/root"), &glob);
        prop_assert_eq!(compiled.is_ok(), check_glob(&glob).is_ok());
    }
}
