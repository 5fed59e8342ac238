//! A home folder, a temporary folder and a project, with every task stopped at the end.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::Value;
use tempfile::TempDir;

use super::{Mcp, eventually, is_portable, text};

pub struct World {
    _folder: TempDir,
    pub root: PathBuf,
    pub home: PathBuf,
    pub project: PathBuf,
    /// The taskward that commands run. A test of an upgrade changes it.
    pub program: PathBuf,
}

/// What a command printed, and its exit status.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("tw-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let world = Self {
            home: root.join("home"),
            project: root.join("project"),
            program: env!("CARGO_BIN_EXE_taskward").into(),
            root,
            _folder: folder,
        };
        for dir in ["home", "tmp", "project/.git"] {
            fs::create_dir_all(world.root.join(dir)).unwrap();
        }
        world
    }

    /// Makes another project beside the first.
    pub fn other_project(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.root.join(name).join(".git")).unwrap();
        self.root.join(name)
    }

    /// Writes a file, relative to the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Like [`World::write`], for a file that a watcher must never find empty.
    pub fn replace(&self, path: &str, content: &str) {
        fs::rename(self.write(self.root.join("draft"), content), self.project.join(path)).unwrap();
    }

    /// A file of the project, or nothing if it is missing.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.project.join(path)).unwrap_or_default()
    }

    /// Waits for a task to write a whole line to a file, and returns that line.
    pub fn await_line(&self, path: &str) -> String {
        eventually(&format!("{path} is written"), || self.read(path).ends_with('\n'));
        self.read(path).trim().to_owned()
    }

    pub fn settings(&self, content: &str) {
        self.write(self.home.join(".config/taskward/config.toml"), content);
    }

    pub fn state(&self) -> PathBuf {
        self.home.join(".local/state/taskward")
    }

    /// The folder in which taskward makes its own for logs.
    pub fn log_base(&self) -> PathBuf {
        if is_portable() { self.home.join("Library/Caches") } else { self.root.join("tmp") }
    }

    /// The status file of a task whose name begins like no other.
    pub fn status_file(&self, name: &str) -> PathBuf {
        let is_kept = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
        let prefix = name.to_lowercase().chars().filter(is_kept).take(16).collect::<String>() + "_";
        let is_its =
            |task: &PathBuf| task.file_name().unwrap().to_str().unwrap().starts_with(&prefix);
        self.task_folders().find(is_its).unwrap().join("status.json")
    }

    /// Makes the next check of a task block in reading a file. Opening the returned path for
    /// writing waits until it does, and closing that lets it go on.
    pub fn stall_check(&self, name: &str) -> PathBuf {
        let path = self.status_file(name).with_file_name("failing");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }

    /// Edits the record of a task, and gives the new text.
    pub fn edit_record(&self, name: &str, edit: impl FnOnce(&mut Value)) -> String {
        let path = self.status_file(name);
        let mut record: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        edit(&mut record);
        fs::write(path, record.to_string()).unwrap();
        record.to_string()
    }

    /// Whether any process has this home. Known only where there is a /proc.
    pub fn is_inhabited(&self) -> bool {
        let home = format!("HOME={}\0", self.home.display());
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut environments = processes.flat_map(|it| fs::read(it.path().join("environ")));
        environments.any(|it| memchr::memmem::find(&it, home.as_bytes()).is_some())
    }

    fn task_folders(&self) -> impl Iterator<Item = PathBuf> {
        let entries = |dir| fs::read_dir(dir).into_iter().flatten().flatten().map(|it| it.path());
        entries(self.state().join("projects"))
            .flat_map(move |project| entries(project.join("tasks")))
    }

    /// Waits for the keeper of an ended task to leave, and takes the lock that it held.
    pub fn succeed_keeper(&self, name: &str) -> fs::File {
        let alive = self.status_file(name).with_file_name("alive");
        let alive = fs::File::options().write(true).open(alive).unwrap();
        fcntl_lock(&alive, FlockOperation::LockExclusive).unwrap();
        alive
    }

    /// taskward in the project, with nothing of the real user's. `fixture` is on its `PATH`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(&self.program, arguments)
    }

    /// Any program, in the surroundings that [`World::command`] gives taskward.
    pub fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let built = Path::new(env!("CARGO_BIN_EXE_taskward")).parent().unwrap();
        let examples = built.join("examples");
        assert!(examples.join("fixture").exists(), "run `cargo build --example fixture` first");
        let own = [built.to_owned(), examples];
        let path = env::var_os("PATH").unwrap_or_default();
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.project).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", env::join_paths(own.into_iter().chain(env::split_paths(&path))).unwrap());
        command.env("HOME", &self.home).env("TMPDIR", self.root.join("tmp"));
        command.env("TASKWARD_BROWSER", "none");
        command.envs(env::var_os("TASKWARD_PORTABLE").map(|value| ("TASKWARD_PORTABLE", value)));
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        let output = self.command(arguments).output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// What a command prints with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let ran = self.cli(&[&["--json"], arguments].concat());
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("no JSON: {ran:?}"))
    }

    pub fn mcp(&self) -> Mcp {
        Mcp::start(self.command(&["mcp"]))
    }
}

impl Drop for World {
    /// Whatever this misses stops by itself once its project folder is gone.
    fn drop(&mut self) {
        if thread::panicking() {
            // A race may not show twice, and the records hold each task's end and last lines.
            let records =
                self.task_folders().flat_map(|it| fs::read_to_string(it.join("status.json")));
            records.take(5).for_each(|record| eprintln!("{record:.3000}"));
        }
        let _ = fs::remove_dir_all(self.home.join(".config/taskward"));
        let run = |arguments: &[&str]| self.command(arguments).current_dir(&self.root).output();
        let listing =
            run(&["--json", "list", "--all"]).map(|output| output.stdout).unwrap_or_default();
        let listing: Value = serde_json::from_slice(&listing).unwrap_or_default();
        let mut projects: Vec<_> =
            listing["tasks"].as_array().into_iter().flatten().map(|it| &it["project"]).collect();
        projects.dedup();
        for project in projects.into_iter().filter(|project| project.is_string()) {
            let _ = run(&["stop", "--all", "--signal", "KILL", "--project", text(project)]);
        }
        // A shared session ends when its socket is gone, and so does the browser's helper.
        let _ = fs::remove_dir_all(self.state().join("links"));
        let _ = fs::remove_dir_all(self.state().join("browser"));
        // A keeper that is still leaving would write into the folder while that is removed.
        let began = Instant::now();
        while self.is_inhabited() && began.elapsed() < Duration::from_secs(3) {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
