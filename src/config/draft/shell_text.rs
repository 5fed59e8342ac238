//! What the text of a command says about the program that it runs.

use super::{folder::Folder, proposal::PortPlan};

/// Words of commands that keep running.
const SERVER_WORDS: &str = "air astro concurrently daphne dev fastapi flask foreman gunicorn \
    hivemind honcho http-server http.server hypercorn next nodemon npm-run-all nuxt overmind puma \
    rackup run-p runserver serve server start streamlit turbo uvicorn vite watch watchexec --reload \
    --watch";
/// Words of commands that set something up, whatever else they name.
const SETUP_WORDS: &str = "add build ci echo install printf setup sync tmux -d --detach";
/// Servers that listen on `PORT` without being told to.
const READ_PORT: &str = "gunicorn next nuxi nuxt puma rails react-scripts";
/// Servers that do not.
const IGNORE_PORT: &str = "astro flask http.server ng runserver uvicorn vite webpack";

/// The words of `text`, also those inside quotes.
pub fn words(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.split(|c: char| c.is_whitespace() || "\"'`;&|()".contains(c)).filter(|it| !it.is_empty())
}

/// Whether `text` has one of the words in `list`, alone or as the end of a path.
pub fn has_any(text: &str, list: &str) -> bool {
    let mut names = words(text).map(|word| word.rsplit('/').next().unwrap_or(word));
    names.any(|name| list.split(' ').any(|it| it == name))
}

/// The program that `command` starts with, unless a shell has to work that out.
pub fn program(command: &str) -> Option<&str> {
    const PREFIXES: [&str; 2] = ["env", "exec"];
    const SHELL_WORDS: &str = ". cd echo export for if set source trap ulimit until while";
    let mut words = command.split_whitespace();
    let program = words.find(|it| {
        !PREFIXES.contains(it) && (!it.contains('=') || it.contains(['"', '\'', '(']))
    })?;
    let is_plain = program.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    Some(program).filter(|it| is_plain && !it.starts_with('-') && !has_any(it, SHELL_WORDS))
}

/// Whether some step of `script` looks like a server.
pub fn keeps_running(folder: &Folder, script: &str) -> bool {
    let is_server = |step: &str| {
        let runs = |phrase| step.contains(phrase);
        !has_any(step, SETUP_WORDS)
            && !matches!(words(step).next(), Some("cd" | "cp" | "mkdir" | "rm"))
            && (has_any(step, SERVER_WORDS)
                || ["compose up", "go run", "cargo run", "rails s"].into_iter().any(runs)
                || named_files(folder, step).any(|text| listens(&text)))
    };
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(|it| it.split([';', '&'])).any(is_server)
}

/// Whether `source`, in any language, opens a server.
pub fn listens(source: &str) -> bool {
    const SIGNS: [&str; 8] = [
        ".listen(",
        "ListenAndServe",
        ".Listen(",
        "TcpListener",
        "serve_forever",
        ".serve(",
        "uvicorn.run(",
        "app.run(",
    ];
    SIGNS.iter().any(|sign| source.contains(sign))
}

/// The port for a server that `runs` starts, and that its launcher would offer `offered` as `PORT`.
pub fn port_plan(folder: &Folder, runs: &str, offered: u16) -> PortPlan {
    let reads_port = |text: &str| {
        ["$PORT", "${PORT", "env.PORT", "\"PORT\"", "'PORT'"].iter().any(|it| text.contains(it))
    };
    let has_number =
        || words(runs).flat_map(|it| it.split(['=', ':'])).any(|it| as_port(it).is_some());
    match own_port(runs) {
        Some(port) => PortPlan::Fixed(port),
        None if words(runs).any(|it| it.strip_prefix("PORT=").and_then(as_port).is_some()) => {
            PortPlan::Offered(offered)
        }
        None if reads_port(runs) => PortPlan::Auto,
        None if has_number() => PortPlan::Offered(offered),
        None if has_any(runs, IGNORE_PORT) => PortPlan::Detected,
        None if has_any(runs, READ_PORT) || named_files(folder, runs).any(|it| reads_port(&it)) => {
            PortPlan::Auto
        }
        None => PortPlan::Offered(offered),
    }
}

/// The port that `runs` sets for itself, if it plainly sets just one.
pub fn own_port(runs: &str) -> Option<u16> {
    // Of several steps, the one with the port may be a client that waits for a database.
    let has_steps = runs.contains(['&', ';', '|']);
    let parts: Vec<_> = words(runs).flat_map(|word| word.split('=')).collect();
    let mut ports = parts.windows(2).filter_map(|pair| match pair {
        ["PORT", port] => as_port(port),
        ["--port" | "-p", port] if !has_steps => as_port(port),
        _ => None,
    });
    let first = ports.next()?;
    ports.all(|port| port == first).then_some(first)
}

pub fn as_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|&port| port >= 1024)
}

/// The texts of the first few files that `command` names.
fn named_files(folder: &Folder, command: &str) -> impl Iterator<Item = String> {
    let files = words(command).filter(|word| !word.starts_with('/') && folder.path(word).is_file());
    files.take(4).map(|file| folder.peek(file))
}
