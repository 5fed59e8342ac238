//! The types in which the tables of `families` are written.

/// The rules for a group of related tools.
#[derive(Debug)]
pub(super) struct Family {
    pub name: &'static str,
    pub kind: ToolKind,
    /// The first rule that matches decides.
    pub rules: &'static [Rule],
}

impl PartialEq for Family {
    fn eq(&self, other: &Family) -> bool {
        self.name == other.name
    }
}

/// The kind of tool, which decides whose problems its markers resolve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ToolKind {
    /// It runs other tools, so its markers resolve their errors too.
    Builder,
    /// It checks one aspect, so its success does not resolve another compiler's errors.
    Checker,
    /// A builder that polls for edits, and whose start-up also ends with a successful request.
    Server,
    /// A server that compiles only what is requested.
    OnDemand,
}

/// A kind of line and its meaning.
#[derive(Debug)]
pub(super) struct Rule {
    pub role: Role,
    /// A regular expression with ASCII classes, in which the [`SHORTHANDS`] are expanded.
    pub pattern: &'static str,
    /// Only a tool that stays and reacts to edits prints such a line.
    pub watches: bool,
}

pub(super) const fn rule(role: Role, pattern: &'static str) -> Rule {
    Rule { role, pattern, watches: false }
}

pub(super) const fn watcher(role: Role, pattern: &'static str) -> Rule {
    Rule { role, pattern, watches: true }
}

impl Rule {
    /// The pattern as a plain regular expression.
    pub fn expanded(&self) -> String {
        let expand = |pattern: String, &(short, long): &(&str, &str)| pattern.replace(short, long);
        SHORTHANDS.iter().fold(self.pattern.to_owned(), expand)
    }
}

/// Each shorthand may use those after it.
const SHORTHANDS: &[(&str, &str)] = &[
    ("{location}", "{file}:{line}(?::{column})?"),
    ("{file}", r#"(?<file>(?:file://)?(?:[^\s:'"(\[<][^\s:'"]*)?\.[A-Za-z][\w+]*)"#),
    ("{line}", r"(?<line>\d+)"),
    ("{column}", r"(?<column>\d+)"),
    ("{some}", r"[1-9]\d*"),
    ("{message}", r"(?<message>\S.*)"),
    ("{title}", r"(?<title>\S.*?)"),
    ("{exception}", r"(?:[\w$]+(?:\.|::|\\))*(?:[A-Z]\w*)?(?:Error|Exception)"),
    ("{icon}", r"(?:[^\x00-\x7F]+ +)?"),
    // VitePress gives Vite's logger its own name.
    ("{vite}", r"\[vite(?:press)?\]"),
    // The times and tags with which loggers begin a line.
    ("{stamp}", r"(?:\[[^\]]*\]:? *|\d[\d:.,/TZ+-]*(?: ?[AaPp][Mm]| UTC)?(?: [-|:])? +)*"),
];

/// What a line means. The text of a problem or a success is the group `message`, or else the line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A build begins that will print an end marker. Earlier problems are obsolete.
    Begin,
    /// Like `Begin`, but no end marker is promised.
    Reload,
    /// A build is running, perhaps the one that has already shown an error.
    Step,
    /// The tool states that nothing is wrong.
    Pass,
    /// The build has ended: a success, unless it showed an error.
    Done,
    /// Some part is up or has passed: a success, unless a problem is open.
    Ready,
    /// The build has failed. The line itself is the problem if there is no more precise one.
    Fail,
    /// Like `Begin`, for a server that reloads its settings and keeps the old ones if that fails.
    Restart,
    /// Like `Fail`, for a restart. The old server carries on, so only a new one clears the problems.
    RestartFailed,
    /// Like `Ready`, for a new server.
    Started,
    /// The request in the group `title` succeeded.
    RequestOk,
    /// The request in the group `title` got a client error, which is no problem.
    ClientError,
    /// The request in the group `title` got a server error.
    ServerError,

    /// An error in the source, from a compiler or checker.
    SourceError,
    /// An error at run time.
    RuntimeError,
    /// An error that nothing caught in a browser, which the dev server has passed on.
    BrowserError,
    /// The cause of the error before it.
    Cause,
    /// A line that looks like an error; reported when no tool was more exact.
    Logged,
    /// Says only that something failed; reported when there is nothing else.
    Summary,
    /// Opens a problem, named by the group `title`, whose message follows.
    Heading,
    /// Opens a problem whose message is the next line without indentation.
    Traceback,

    /// The message of the open problem.
    Detail,
    /// Adds to the message of the open problem.
    Addition,
    /// A location of the open problem, in a stack that lists the innermost frame first.
    At,
    /// A location of the open problem, in a stack that lists the innermost frame last.
    Frame,
    /// The location of the problems that follow.
    NextLocation,
    /// Belongs to the open problem and adds nothing.
    Skip,
    /// The line is no problem, whatever it looks like, and it ends the open one.
    Benign,
    /// The task's known noise. It is dropped with the lines that belong to it.
    Ignored,
}

impl Role {
    /// Whether such a line makes the problems before it obsolete.
    pub fn supersedes(self) -> bool {
        matches!(self, Role::Begin | Role::Reload | Role::Restart | Role::Pass)
    }
}
