//! Advice on two habits of the shell that tasks replace. It neither blocks nor approves anything.

use super::{
    Payload,
    shell::{self, Statement},
};

const ON_BACKGROUNDING: &str = "A server in the shell's background is easily lost or started \
    twice. task_ensure {name, command} starts it once, and returns its URL or its error.";
const ON_KILLING: &str = "Killing by name or port can hit other projects' processes, or the agent \
    itself. task_stop ends one task with all that it started; task_list shows the tasks.";

/// Programs that stay up, unless they are told one of [`ONE_OFF_ARGUMENTS`].
#[rustfmt::skip]
const SERVERS: [&str; 19] = [
    "vite", "nodemon", "webpack-dev-server", "http-server", "live-server", "serve", "uvicorn",
    "gunicorn", "hypercorn", "daphne", "streamlit", "http.server", "puma", "air", "redis-server",
    "postgres", "mongod", "mysqld", "caddy",
];
const ONE_OFF_ARGUMENTS: [&str; 5] = ["build", "test", "install", "--version", "--help"];
/// Programs that stay up when they are told one of [`SERVING_ARGUMENTS`], or the name of a server.
#[rustfmt::skip]
const LAUNCHERS: [&str; 33] = [
    "npm", "pnpm", "yarn", "bun", "deno", "node", "tsx", "tsc", "next", "nuxt", "astro", "ng",
    "webpack", "turbo", "python", "uv", "poetry", "pipenv", "manage.py", "fastapi", "flask",
    "mkdocs", "bundle", "rails", "jekyll", "hugo", "php", "mix", "cargo", "trunk", "dotnet", "make",
    "just",
];
#[rustfmt::skip]
const SERVING_ARGUMENTS: [&str; 10] = [
    "dev", "start", "serve", "server", "runserver", "preview", "watch", "--watch", "-S", "phx",
];
const PROCESS_FINDERS: [&str; 5] = ["pgrep", "pidof", "lsof", "ps", "fuser"];

/// What there is to say of the event's shell command.
pub fn for_payload(payload: &Payload) -> Option<String> {
    let advice = advise(&payload.shell_command()?, payload.is_in_background());
    (!advice.is_empty()).then(|| advice.join(" "))
}

fn advise(command: &str, is_all_in_background: bool) -> Vec<&'static str> {
    let statements = shell::statements(command);
    let backgrounds_server = |statement: &Statement| {
        (is_all_in_background || statement.is_background)
            && statement.commands.iter().any(|words| is_server(words))
    };
    let habits = [
        (statements.iter().any(kills_by_name), ON_KILLING),
        (statements.iter().any(backgrounds_server), ON_BACKGROUNDING),
    ];
    habits.into_iter().filter_map(|(is_shown, advice)| is_shown.then_some(advice)).collect()
}

fn is_server(words: &[String]) -> bool {
    let [program, arguments @ ..] = words else { return false };
    let program = program.trim_end_matches(|c: char| c == '.' || c.is_ascii_digit());
    // As in `dev:web` and `src/server.js`.
    let stem = |word: &str| word.rsplit('/').next()?.split([':', '.']).next().map(str::to_owned);
    let serves = |word: &String| {
        SERVERS.contains(&&**word)
            || stem(word).is_some_and(|stem| SERVING_ARGUMENTS.contains(&&*stem))
            || (word == "run" && (program == "flask" || arguments.iter().any(|it| it == "flask")))
    };
    let is_one_off = arguments.iter().any(|word| ONE_OFF_ARGUMENTS.contains(&&**word));
    !is_one_off
        && (SERVERS.contains(&program)
            || (LAUNCHERS.contains(&program) && arguments.iter().any(serves)))
}

fn kills_by_name(statement: &Statement) -> bool {
    let runs_finder = statement.commands.iter().any(|words| PROCESS_FINDERS.contains(&&*words[0]));
    // A substitution within quotes has stayed one word.
    let is_search =
        |word: &String| PROCESS_FINDERS.iter().any(|it| word.starts_with(&format!("$({it} ")));
    statement.commands.iter().any(|words| match &*words[0] {
        _ if words.iter().any(|word| word == "-0") => false,
        "pkill" | "killall" | "kill-port" => true,
        "fuser" => words.iter().any(|word| word.starts_with("-k")),
        "kill" => runs_finder || words.iter().any(is_search),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::{ON_BACKGROUNDING, ON_KILLING, advise};

    #[test]
    fn a_server_in_the_background_is_noticed() {
        for command in [
            "npm run dev &",
            "cd web && PORT=3000 pnpm dev:web > /tmp/log 2>&1 & sleep 3; curl localhost:3000",
            "nohup python3.12 -m http.server 8000 &>/dev/null &",
            "(./node_modules/.bin/vite --port 1 | tee log) &",
            "uv run uvicorn app:app --reload &\nsleep 2",
            "python manage.py runserver & # it's slow",
            "flask --app hello run &",
            "node src/server.js &",
            "bash -lc 'npx next dev &'",
            "cat > a <<'END'\nit's text\nEND\nyarn start &",
        ] {
            assert_eq!(advise(command, false), [ON_BACKGROUNDING], "{command}");
        }
        assert_eq!(advise("npm run dev", true), [ON_BACKGROUNDING]);
    }

    #[test]
    fn killing_by_name_or_port_is_noticed() {
        for command in [
            "pkill -f vite",
            "sudo /usr/bin/killall node || true",
            "kill -9 $(lsof -ti:3000)",
            "kill \"$(pgrep -f 'next dev')\"",
            "kill `pidof node`",
            "ps aux | grep vite | awk '{print $2}' | xargs -r kill",
            "fuser -k 3000/tcp",
            "npx kill-port 3000",
        ] {
            assert_eq!(advise(command, false), [ON_KILLING], "{command}");
        }
    }

    #[test]
    fn mentions_and_other_commands_are_left_alone() {
        for command in [
            "npm run dev",
            "npm run dev 2>&1 | head && echo done",
            "npm run build & npm test server & wait",
            "vite build &",
            "sleep 5 & npm run dev",
            "echo 'npm run dev &'; git commit -m \"no pkill; use \\\"stop\\\" & wait\"",
            "grep -rn pkill . # killall node",
            "cat > run.sh <<EOF\nnpm run dev &\npkill node\nEOF",
            "taskward ensure web -- npm run dev &",
            "kill 1234; lsof -i :3000",
            "pkill -0 node",
            "echo 'never closed",
            "dir/ & \\",
            "",
        ] {
            assert_eq!(advise(command, false), [""; 0], "{command}");
        }
    }

    #[test]
    fn fuzz_shell_text() {
        let seeds =
            ["A=1 sudo ./vite 2>&1 | b & # c", "cat <<-'E'\nx\nE\nsh -c \"kill `ps`\" || (d \\"];
        crate::fuzz::fuzz_text(&seeds, |text| {
            assert!(!advise(text, false).contains(&ON_BACKGROUNDING) || text.contains('&'));
        });
    }
}
