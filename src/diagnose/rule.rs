//! The vocabulary in which the tables of `families` are written.

/// The recognisers of related tools.
#[derive(Debug)]
pub(super) struct Family {
    pub name: &'static str,
    pub nature: Nature,
    /// The first that matches decides.
    pub rules: &'static [Rule],
}

impl PartialEq for Family {
    fn eq(&self, other: &Family) -> bool {
        self.name == other.name
    }
}

/// What a family's markers can vouch for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Nature {
    /// Runs other tools, so its markers speak for their errors too.
    Builder,
    /// Checks one aspect, so its success does not clear another compiler's errors.
    Checker,
    /// A builder whose start is also ended by a good answer to a request, and which polls for edits.
    Server,
    /// A server that compiles only what is requested.
    OnDemand(Demand),
}

impl Nature {
    pub fn demand(self) -> Option<Demand> {
        if let Nature::OnDemand(demand) = self { Some(demand) } else { None }
    }
}

/// What must be requested of an on-demand tool for it to compile a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demand {
    /// The file itself.
    Modules,
    /// A page that uses the file.
    Pages,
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

/// Each may use those after it.
const SHORTHANDS: &[(&str, &str)] = &[
    ("{place}", "{file}:{line}(?::{column})?"),
    ("{file}", r#"(?<file>(?:file://)?(?:[^\s:'"(\[<][^\s:'"]*)?\.[A-Za-z][\w+]*)"#),
    ("{line}", r"(?<line>\d+)"),
    ("{column}", r"(?<column>\d+)"),
    ("{some}", r"[1-9]\d*"),
    ("{message}", r"(?<message>\S.*)"),
    ("{title}", r"(?<title>\S.*?)"),
    ("{exception}", r"(?:[\w$]+(?:\.|::|\\))*(?:[A-Z]\w*)?(?:Error|Exception)"),
    ("{icon}", r"(?:[^\x00-\x7F]+ +)?"),
    // The times and tags with which loggers begin a line.
    ("{stamp}", r"(?:\[[^\]]*\]:? *|\d[\d:.,/TZ+-]*(?: ?[AaPp][Mm]| UTC)?(?: [-|:])? +)*"),
];

/// What a line means. A problem's text is the group `message`, else the whole line; so is a success's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A build begins that will print its end. Earlier problems are history.
    Begin,
    /// Like `Begin`, but no end marker is promised.
    Reload,
    /// A build is at work, perhaps the one that has already shown an error.
    Step,
    /// The tool vouches that nothing is wrong.
    Pass,
    /// The build has ended: a success, unless it showed an error.
    Done,
    /// Some part is up or has passed: a success, unless an error stands.
    Ready,
    /// The build has ended badly. The line is the problem if there is no better.
    Fail,
    /// Like `Begin`, for a server that reads its settings again, and keeps the old if that fails.
    Restart,
    /// Like `Fail`, for a restart. The old server carries on, so only a new one clears the problems.
    Stuck,
    /// Like `Ready`, for a new server.
    Started,
    /// A request for the group `title` was answered well.
    Served,
    /// A request for the group `title` was answered with a client error, which is no problem.
    Declined,
    /// A request for the group `title` was answered with a server error.
    Refused,

    /// An error in the source, from a compiler or checker.
    Fault,
    /// An error at run time.
    Thrown,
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
    /// A place of the open problem, innermost first.
    At,
    /// A place of the open problem, innermost last.
    Frame,
    /// The place of the problems that follow.
    Lead,
    /// Belongs to the open problem and adds nothing.
    Skip,
    /// Is no problem, whatever it looks like, and ends the open one.
    Benign,
}

impl Role {
    /// Whether the problems before such a line are history.
    pub fn supersedes(self) -> bool {
        matches!(self, Role::Begin | Role::Reload | Role::Restart | Role::Pass)
    }
}
