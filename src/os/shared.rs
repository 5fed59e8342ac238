//! The table of programs that detach in order to serve others, and so are no task's to end.

use super::program::Program;

/// One kind of shared program.
#[derive(Debug)]
pub(super) struct SharedProgram {
    /// What answers call it. Unless `names` lists others, this is also the program's name.
    pub label: &'static str,
    pub role: Role,
    names: &'static [&'static str],
    /// If there are any, one of its arguments must match one of these.
    with: &'static [&'static str],
    /// None of its arguments may match one of these.
    unless: &'static [&'static str],
    /// None of its parent's may match one of these.
    unless_parent: &'static [&'static str],
    /// A variable that it sets for its children, by which their orphans are recognised.
    pub variable: Option<&'static str>,
    /// A program that it starts detached for its own use.
    pub companion: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Its clients have the same name, so it counts only once it has a session of its own.
    Daemon,
    /// Its name or its arguments show that it is the server.
    Server,
    /// A program with a window, in which a person works.
    Desktop,
    /// It starts the desktop program that suits a file or a URL.
    Opener,
}

/// A browser with one of these is driven by a program, or is a part of another browser process.
const DRIVEN: &[&str] = &[
    "--headless*",
    "-headless",
    "--enable-automation",
    "--remote-debugging-*",
    "--marionette",
    "-marionette",
    "-juggler-pipe",
    "--extensionTestsPath*",
    "--type=*",
    "-contentproc",
];
const CRASH_REPORTER: &str = "chrome_crashpad_handler";

#[rustfmt::skip]
static TABLE: &[SharedProgram] = &[
    // Multiplexers. A tmux in control mode belongs to the program that drives it, such as overmind.
    daemon("tmux").unless(&["-C", "-CC"]).sets("TMUX"),
    daemon("screen").sets("STY"),
    server("zellij").with(&["--server"]).sets("ZELLIJ_SESSION_NAME"),
    daemon("dtach"),
    daemon("abduco").sets("ABDUCO_SESSION"),

    // Key agents and session services.
    daemon("ssh-agent"),
    daemon("gpg-agent"),
    daemon("dirmngr"),
    daemon("keyboxd"),
    daemon("gnome-keyring-daemon"),
    server("git credential cache").named(&["git", "git-credential-cache--daemon"])
        .with(&["*credential-cache--daemon"]),

    // Connection masters. A plain tunnel, as from `ssh -fN -L`, is the task's.
    daemon("ssh").with(&["[mux]", "-M*", "-fM*", "-NM*", "-fNM*", "-NfM*", "*ControlMaster=yes",
        "*ControlMaster=auto*", "*ControlPersist=*"]),
    daemon("adb").unless(&["logcat", "shell"]),

    // Build daemons.
    daemon("sccache"),
    server("Gradle daemon").named(&["java"]).with(&["*.GradleDaemon", "GradleDaemon"])
        .unless_parent(&["--no-daemon", "-Dorg.gradle.daemon=false"]),
    server("Kotlin daemon").named(&["java"]).with(&["*.KotlinCompileDaemon"]),
    server("Maven daemon").named(&["java"]).with(&["org.mvndaemon.mvnd.common.MavenDaemon"]),
    daemon("Bloop server").named(&["java"]).with(&["bloop.Server", "bloop.BloopServer"]),
    daemon("Bazel server").named(&["java", "bazel", "blaze"]).with(&["*/A-server.jar"]),
    daemon("bazel"),
    daemon("buck2"),
    daemon("pantsd"),
    server("nx daemon").named(&["node", "bun"]).with(&["*/daemon/server/start.js"]),
    server("turbo daemon").named(&["turbo"]).with(&["daemon"])
        .unless(&["run", "start", "restart", "status", "logs"]),
    server(".NET build server").named(&["dotnet", "VBCSCompiler"])
        .with(&["*VBCSCompiler*", "/nodeReuse:true"]),
    daemon("dmypy"),
    daemon("eslint_d"),
    daemon("prettierd"),

    // File-watch servers.
    daemon("watchman"),
    daemon("git fsmonitor").named(&["git"]).with(&["fsmonitor--daemon"]),

    // Browsers, editors, and what opens them.
    desktop("firefox").named(&["firefox", "firefox-bin", "firefox-esr", "librewolf"]),
    desktop("chrome").named(&["chrome", "google-chrome", "google-chrome-stable", "Google Chrome"]),
    desktop("chromium").named(&["chromium", "chromium-browser"]),
    desktop("edge").named(&["msedge", "microsoft-edge", "Microsoft Edge"]),
    desktop("brave").named(&["brave", "brave-browser", "Brave Browser"]),
    desktop("opera"),
    desktop("vivaldi").named(&["vivaldi", "vivaldi-bin"]),
    desktop("epiphany"),
    desktop("code").named(&["code", "code-insiders", "code-oss", "codium", "cursor", "windsurf"])
        .unless(&["--extensionTestsPath*", "--type=*", "tunnel", "serve-web"])
        .sets("VSCODE_GIT_IPC_HANDLE"),
    desktop("zed").named(&["zed", "zed-editor"]),
    desktop("sublime_text"),
    desktop("JetBrains IDE").named(&["idea", "pycharm", "webstorm", "goland", "clion", "rustrover"]),
    daemon("gvim"),
    daemon("emacs").named(&["emacs", "emacs-nox", "emacs-gtk", "emacs-lucid", "emacs-pgtk"])
        .unless(&["--batch", "-batch", "--script"]).sets("INSIDE_EMACS"),
    row("xdg-open", Role::Opener).named(&["xdg-open", "sensible-browser", "x-www-browser",
        "gnome-open", "kde-open", "kde-open5", "exo-open", "wslview"]),
];

const fn row(label: &'static str, role: Role) -> SharedProgram {
    SharedProgram {
        label,
        role,
        names: &[],
        with: &[],
        unless: &[],
        unless_parent: &[],
        variable: None,
        companion: None,
    }
}

const fn daemon(label: &'static str) -> SharedProgram {
    row(label, Role::Daemon)
}

const fn server(label: &'static str) -> SharedProgram {
    row(label, Role::Server)
}

const fn desktop(label: &'static str) -> SharedProgram {
    SharedProgram { companion: Some(CRASH_REPORTER), ..row(label, Role::Desktop).unless(DRIVEN) }
}

impl SharedProgram {
    /// The row for `program`, which `parent` has started.
    pub fn find(program: &Program, parent: Option<&Program>) -> Option<&'static Self> {
        TABLE.iter().find(|row| {
            row.has_name_of(program)
                && (row.with.is_empty() || has_word(program, row.with))
                && !has_word(program, row.unless)
                && !parent.is_some_and(|parent| has_word(parent, row.unless_parent))
        })
    }

    fn has_name_of(&self, program: &Program) -> bool {
        match self.names {
            [] => program.is_named(self.label),
            names => names.iter().any(|name| program.is_named(name)),
        }
    }

    const fn named(self, names: &'static [&'static str]) -> Self {
        Self { names, ..self }
    }

    const fn with(self, with: &'static [&'static str]) -> Self {
        Self { with, ..self }
    }

    const fn unless(self, unless: &'static [&'static str]) -> Self {
        Self { unless, ..self }
    }

    const fn unless_parent(self, unless_parent: &'static [&'static str]) -> Self {
        Self { unless_parent, ..self }
    }

    const fn sets(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }
}

/// A pattern may begin or end with `*`, which stands for any text.
fn has_word(program: &Program, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| {
        let text = pattern.trim_matches('*');
        program.words().any(|word| match (pattern.starts_with('*'), pattern.ends_with('*')) {
            (true, true) => word.contains(text),
            (true, false) => word.ends_with(text),
            (false, true) => word.starts_with(text),
            (false, false) => word == text,
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(name: &str, line: &str, parent: Option<&str>) -> Option<&'static str> {
        let parent = parent.map(|line| Program::new("parent", line.split(' ')));
        SharedProgram::find(&Program::new(name, line.split(' ')), parent.as_ref())
            .map(|it| it.label)
    }

    #[test]
    fn a_server_is_told_from_other_uses_of_its_program() {
        let gradle = "/usr/bin/java -cp x.jar org.gradle.launcher.daemon.bootstrap.GradleDaemon 9";
        assert_eq!(
            label("java", gradle, Some("java -jar gradle.jar build")),
            Some("Gradle daemon")
        );
        assert_eq!(label("java", gradle, Some("java -jar gradle.jar --no-daemon run")), None);
        assert_eq!(label("java", "java -jar app.jar", None), None);
        assert_eq!(label("java", "bazel(app) -jar /i/A-server.jar", None), Some("Bazel server"));
        assert_eq!(label("ssh", "ssh: /tmp/master [mux]", None), Some("ssh"));
        assert_eq!(label("ssh", "ssh -fN -L 80:localhost:80 host", None), None);
        assert_eq!(
            label("turbo", "/bin/turbo --skip-infer daemon", Some("turbo run dev")),
            Some("turbo daemon")
        );
        assert_eq!(label("turbo", "/bin/turbo daemon start", None), None);
        assert_eq!(label("tmux: server", "tmux new -d", None), Some("tmux"));
        assert_eq!(label("screen", "SCREEN -dm", None), Some("screen"));
    }

    #[test]
    fn a_browser_that_a_program_drives_is_not_shared() {
        assert_eq!(label("chromium", "/lib/chromium http://localhost", None), Some("chromium"));
        for option in ["--headless", "--headless=new", "--remote-debugging-pipe", "--type=zygote"] {
            assert_eq!(label("chromium", &format!("/lib/chromium {option}"), None), None);
        }
    }
}
