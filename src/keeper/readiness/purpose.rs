//! What a port is for, as far as words and numbers tell before anything is sent to it.

use crate::os::Process;

/// Ordered from the likeliest to be the service to the least likely.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Site,
    Unstated,
    Api,
    /// Usually a second port of a service, but it may be the only one.
    Admin,
    /// Metrics, hot reload and the like.
    Side,
    /// A debugger or a sign-in, which a request would disturb.
    Private,
}

/// Where a text has words of several rows, the first row decides.
#[rustfmt::skip]
const WORDS: [(Purpose, &[&str]); 5] = [
    (Purpose::Private, &["debugger", "debugging", "debugpy", "dt_socket", "inspect", "jdwp", "jmx", "jmxremote"]),
    (Purpose::Side, &["devtools", "hmr", "inspector", "livereload", "metrics", "pprof", "prometheus"]),
    (Purpose::Admin, &["admin", "control", "debug", "health", "healthcheck", "management", "telemetry"]),
    (Purpose::Api, &["api", "backend", "graphql", "grpc"]),
    (Purpose::Site, &["client", "frontend", "local", "site", "ui", "web"]),
];
/// Before one of these, a word is part of a program's name, as in "metrics service".
const NAME_ENDINGS: [&str; 5] = ["api", "app", "dashboard", "service", "ui"];
/// Only this many words before a port can say that it is a helper's.
const NEARBY_WORDS: usize = 6;

const USUAL_PORTS: [(Purpose, &[u16]); 3] = [
    // Node, debugpy and the JVM.
    (Purpose::Private, &[9229, 5678, 5005]),
    // Vite's hot reload, and LiveReload.
    (Purpose::Side, &[24678, 35729]),
    // The defaults of metrics libraries, and of Go's profiler.
    (Purpose::Admin, &[2112, 6060, 9090, 9091, 9100, 9464]),
];
/// Programs that listen only for a debugger, or for their own kind.
const PRIVATE_PROGRAMS: [&str; 4] = ["dlv", "epmd", "gdbserver", "lldb-server"];
const DEBUGPY_ADAPTER: [&str; 2] = ["debugpy/adapter", "debugpy.adapter"];

impl Purpose {
    /// What the text that comes before a port in a line of output says of it.
    pub fn in_output(text: &str) -> Self {
        let text = text.to_ascii_lowercase().replace("live reload", "livereload");
        if text.contains("devtools listening") {
            return Self::Private;
        }
        let parts: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        // A helper's word must stand alone, so that a package's or a folder's name is not taken
        // for one. In capitals, "debug" is a log level.
        let words: Vec<_> = text
            .split(|c: char| c.is_whitespace() || "\"',=".contains(c))
            .filter(|word| !word.starts_with(['/', '.']))
            .map(|word| word.trim_matches(|c: char| !c.is_ascii_alphanumeric()))
            .filter(|word| !word.is_empty())
            .collect();
        let next = |at: usize| words.get(at + 1).copied().unwrap_or_default();
        let nearby: Vec<_> = (words.len().saturating_sub(NEARBY_WORDS)..words.len())
            .filter(|&at| !NAME_ENDINGS.contains(&next(at)))
            .filter(|&at| words[at] != "debug" || ["port", "server"].contains(&next(at)))
            .map(|at| words[at])
            .collect();
        Self::first_row(|purpose| if purpose >= Self::Admin { &nearby } else { &parts })
    }

    /// What the arguments and variables of the process that listens on `port` say of it. `None`
    /// if they do not name it.
    pub fn in_process(owner: &Process, port: u16) -> Option<Self> {
        let line = owner.command_line();
        if PRIVATE_PROGRAMS.contains(&owner.name().as_str())
            || DEBUGPY_ADAPTER.iter().any(|name| line.contains(name))
        {
            return Some(Self::Private);
        }
        let is_argument = find_port(&line, port).is_some();
        let settings = owner.environment().into_iter().chain([line]);
        let stated = settings.filter_map(|text| Self::in_settings(&text, port)).min();
        stated.or(is_argument.then_some(Self::Unstated))
    }

    /// What a port of this number is usually for.
    pub fn of_number(port: u16) -> Option<Self> {
        USUAL_PORTS.iter().find(|(_, ports)| ports.contains(&port)).map(|(purpose, _)| *purpose)
    }

    /// Reads `--metrics-port 9100`, `--inspect=9230`, `METRICS_PORT=9100` and the like.
    fn in_settings(text: &str, port: u16) -> Option<Self> {
        let words: Vec<_> = text.split_whitespace().collect();
        let of_word = |at: usize| {
            let word = words[at];
            let is_value = !word.starts_with('-') && !word.contains('=');
            let flag = words[..at].last().filter(|it| is_value && it.starts_with('-'));
            if is_value && flag.is_none() {
                return None;
            }
            // A URL's path may hold any word, and so only what comes before the port is read.
            let setting = format!("{} {}", flag.unwrap_or(&""), &word[..find_port(word, port)?]);
            let setting = setting.to_ascii_lowercase();
            let parts: Vec<_> = setting.split(|c: char| !c.is_ascii_alphanumeric()).collect();
            let is_debug_port = parts.contains(&"debug") && parts.contains(&"port");
            Some(if is_debug_port { Self::Private } else { Self::first_row(|_| &parts) })
        };
        (0..words.len()).filter_map(of_word).min()
    }

    fn first_row<'a>(words_for: impl Fn(Self) -> &'a [&'a str]) -> Self {
        let row = WORDS.iter().find(|(it, known)| words_for(*it).iter().any(|w| known.contains(w)));
        row.map_or(Self::Unstated, |(purpose, _)| *purpose)
    }
}

/// Where `port` stands in `text` as a whole number.
pub fn find_port(text: &str, port: u16) -> Option<usize> {
    let number = port.to_string();
    let is_part = |c: char| c.is_ascii_alphanumeric();
    let is_whole = |&at: &usize| {
        !text[..at].ends_with(is_part) && !text[at + number.len()..].starts_with(is_part)
    };
    text.match_indices(&number).map(|(at, _)| at).find(is_whole)
}

/// Whether the system may have chosen `port`, for a program that asked for any free one.
pub fn is_ephemeral(port: u16) -> bool {
    port >= 32768
}

#[cfg(test)]
mod tests {
    use super::{Purpose::*, *};

    #[test]
    fn a_helpers_word_counts_in_output_only_where_it_describes_the_port() {
        for (text, expected) in [
            ("  ➜  Local:   ", Site),
            ("[api]   Local: ", Api),
            ("@shop/api:dev: listening on port ", Api),
            ("{\"msg\":\"metrics server listening\",\"addr\":\"", Side),
            ("Live reload enabled on port ", Side),
            ("Listening for transport dt_socket at address: ", Private),
            ("debug server on ", Admin),
            ("DEBUG listening on ", Unstated),
            ("metrics:dev: listening on ", Unstated),
            ("metrics service listening on ", Unstated),
            ("Serving /srv/metrics at ", Unstated),
            ("metrics are off, so that the server is now listening on ", Unstated),
        ] {
            assert_eq!(Purpose::in_output(text), expected, "{text}");
        }
    }

    #[test]
    fn a_setting_says_what_its_port_is_for() {
        for (text, expected) in [
            ("node --inspect=0.0.0.0:7000 app.js", Some(Private)),
            ("java -agentlib:jdwp=transport=dt_socket,address=*:7000,quiet=y App", Some(Private)),
            ("JAVA_TOOL_OPTIONS=-Xmx1g -Dcom.sun.management.jmxremote.port=7000", Some(Private)),
            ("app --metrics-addr :7000 --port 8000", Some(Side)),
            ("METRICS_PORT=7000", Some(Side)),
            ("node --inspect metrics.js 7000", None),
            ("app --metrics --port=7000", Some(Unstated)),
            ("app --port 17000 --inspect=70001", None),
        ] {
            assert_eq!(Purpose::in_settings(text, 7000), expected, "{text}");
        }
    }
}
