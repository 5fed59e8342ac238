//! Which program a process runs, as far as its name and its arguments tell.

use super::{identity::Status, native::platform};

/// Linux cuts a process's name to this many bytes, and macOS to one more.
const SHORTEST_CUT_NAME: usize = 15;
const LONGEST_LABEL: usize = 40;
const SHELLS: [&str; 9] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "tcsh"];
const INTERPRETERS: [&str; 7] = ["python", "node", "bun", "deno", "ruby", "perl", "php"];

/// What a process calls itself. A program can change both parts, so neither proves anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The kernel's short name.
    name: String,
    arguments: Vec<String>,
}

impl Program {
    pub(super) fn of(status: &Status) -> Self {
        let arguments = platform().arguments(status.pid);
        Self::new(&status.name, arguments.iter().map(|it| it.to_string_lossy()))
    }

    pub(super) fn new(name: &str, arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), arguments: arguments.into_iter().map(Into::into).collect() }
    }

    /// Whether it is the program `name`, or an interpreter that runs a script of that name.
    pub fn is_named(&self, name: &str) -> bool {
        let is_cut = self.name.len() >= SHORTEST_CUT_NAME && name.starts_with(&self.name);
        let names = [Some(&*self.name), Some(self.file_name()), self.script()];
        is_cut || names.into_iter().flatten().any(|it| it.eq_ignore_ascii_case(name))
    }

    pub fn is_shell(&self) -> bool {
        match self.file_name().trim_start_matches('-') {
            "busybox" => self.argument(1).is_some_and(|applet| SHELLS.contains(&applet)),
            name => SHELLS.contains(&name),
        }
    }

    /// A short name for people. It holds no argument but a script's name, since one may be secret.
    pub fn label(&self) -> String {
        let label = match self.script() {
            Some(script) => format!("{} {script}", self.file_name()),
            None => self.file_name().to_owned(),
        };
        label.chars().filter(|c| !c.is_control()).take(LONGEST_LABEL).collect()
    }

    pub(super) fn argument(&self, index: usize) -> Option<&str> {
        self.arguments.get(index).map(String::as_str)
    }

    /// The words of all arguments. A program that sets its own title joins them into one.
    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().flat_map(|argument| argument.split_whitespace())
    }

    /// The first argument without its folders, and without the rest of a title like `ssh: … [mux]`.
    fn file_name(&self) -> &str {
        let first = self.argument(0).unwrap_or_default();
        // A path may hold spaces, and then only the kernel's name tells it from a title.
        if self.name.len() < SHORTEST_CUT_NAME && last_component(first) == self.name {
            return &self.name;
        }
        match first.split_whitespace().next() {
            Some(word) => last_component(word).trim_end_matches(':'),
            None => &self.name,
        }
    }

    fn script(&self) -> Option<&str> {
        let program = self.file_name().trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let is_interpreter = INTERPRETERS.iter().any(|it| it.eq_ignore_ascii_case(program));
        if !is_interpreter && !SHELLS.contains(&program) {
            return None;
        }
        let mut arguments = self.arguments.iter().skip(1);
        let first = arguments.find(|it| !it.starts_with('-') || is_inline_code_option(it))?;
        (!first.starts_with('-') && !first.contains('=')).then(|| last_component(first))
    }
}

/// What follows such an option is code, and not the name of a script.
fn is_inline_code_option(option: &str) -> bool {
    let is_short = !option.starts_with("--") && option.contains(['c', 'e', 'E', 'p', 'r']);
    is_short || ["--eval", "--print"].contains(&option)
}

fn last_component(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_names_the_program_and_its_script_and_nothing_else() {
        for (name, arguments, label) in [
            ("sleep", &["/bin/sleep", "600"][..], "sleep"),
            ("MainThread", &["/usr/bin/node", "--watch", "src/app.js", "secret"], "node app.js"),
            ("python3", &["python3.12", "-c", "secret"], "python3.12"),
            ("bash", &["bash", "-lc", "secret"], "bash"),
            ("dev", &["/bin/sh", "./dev"], "sh dev"),
            ("nginx", &["nginx: master process /usr/sbin/nginx"], "nginx"),
            ("my app", &["/opt/My Apps/my app"], "my app"),
            ("gone", &[], "gone"),
        ] {
            assert_eq!(Program::new(name, arguments.iter().copied()).label(), label);
        }
    }

    #[test]
    fn a_name_is_found_in_a_cut_name_a_path_and_a_script() {
        assert!(Program::new("a-very-long-dae", ["title"]).is_named("a-very-long-daemon"));
        assert!(Program::new("MainThread", ["/opt/bin/daemon"]).is_named("daemon"));
        assert!(Program::new("python3", ["python3", "-u", "/bin/daemon"]).is_named("daemon"));
        assert!(!Program::new("tail", ["tail", "daemon"]).is_named("daemon"));
        assert!(!Program::new("daemon", ["daemon"]).is_named("daemon2"));
    }
}
