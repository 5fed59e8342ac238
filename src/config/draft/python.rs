//! Django's `manage.py`, and the web application of a `pyproject.toml` or `requirements.txt`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    folder::Folder,
    proposal::{PortPlan, Proposal, RUN_FIRST, Role},
    shell_text::as_port,
};

const PYPROJECT: &str = "pyproject.toml";
/// The files that show which tool runs the project's programs.
const RUNNERS: [(&str, &str); 4] =
    [("uv.lock", "uv"), ("poetry.lock", "poetry"), ("pdm.lock", "pdm"), ("Pipfile", "pipenv")];
/// The tables of `pyproject.toml` that name commands, and the program that runs one of them.
const SCRIPT_TABLES: [(&str, &str); 4] = [
    ("/tool/poe/tasks", "poe "),
    ("/tool/taskipy/tasks", "task "),
    ("/project/scripts", ""),
    ("/tool/poetry/scripts", ""),
];
const SERVER_SCRIPTS: [&str; 4] = ["dev", "serve", "server", "start"];
const APP_FILES: [&str; 6] = ["main.py", "app.py", "api.py", "server.py", "wsgi.py", "__init__.py"];

static APP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?m-u)^(?:(\w+)(?:: ?\w+)? *= *(?:\w+\.)?(FastAPI|Starlette|Litestar|Flask)\(|def create_app\(\s*(?:\)|\w+ ?[=:]))").ok()
});

struct Python<'a> {
    folder: &'a Folder<'a>,
    source: &'static str,
    pyproject: Value,
    /// The texts that list its dependencies, in lower case.
    dependencies: String,
}

pub fn read(folder: &Folder) -> Vec<Proposal> {
    let Some(source) = folder.first_of(&["manage.py", PYPROJECT, "requirements.txt", "Pipfile"])
    else {
        return Vec::new();
    };
    let pyproject = folder.read(PYPROJECT).and_then(|text| {
        let why =
            |cause: toml::de::Error| format!("it is not valid TOML ({})", cause.message().trim());
        toml::from_str(&text).map_err(|cause| folder.leave_out(PYPROJECT, &why(cause))).ok()
    });
    let dependencies = [PYPROJECT, "requirements.txt", "Pipfile"]
        .map(|it| folder.peek(it))
        .join("\n")
        .to_lowercase();
    let python = Python { folder, source, pyproject: pyproject.unwrap_or_default(), dependencies };
    let mut tasks = match source {
        "manage.py" => python.django(),
        _ => Vec::from_iter(python.script().or_else(|| python.web_application())),
    };
    if python.dependencies.contains("pytest") {
        tasks.push(folder.task(source, "test", python.command("pytest"), Role::Job));
    }
    tasks
}

impl Python<'_> {
    /// `command`, as it is run in the project's environment. A task has `.venv` on its `PATH`.
    fn command(&self, command: &str) -> String {
        let (folder, program) = (self.folder, command.split(' ').next().unwrap_or(command));
        let runner = RUNNERS.iter().find(|(file, _)| folder.has(file)).map(|(_, runner)| *runner);
        let is_in = |venv: &&str| folder.has(&format!("{venv}/bin/{program}"));
        match (runner, [".venv", "venv", "env"].into_iter().find(is_in)) {
            (Some(runner), _) if folder.can_run(runner) => format!("{runner} run {command}"),
            (_, Some(".venv")) => command.into(),
            (_, Some(venv)) => format!("{venv}/bin/{command}"),
            (Some(runner), None) if !folder.can_run(program) => format!("{runner} run {command}"),
            // uv makes the environment that a fresh checkout lacks.
            _ if !folder.can_run(program)
                && self.pyproject["project"].is_object()
                && folder.can_run("uv") =>
            {
                format!("uv run {command}")
            }
            _ => command.into(),
        }
    }

    fn django(&self) -> Vec<Proposal> {
        // Where Django's own program is found, its Python has Django.
        let admin = self.command("django-admin");
        let python = admin
            .replace("django-admin", if admin == "django-admin" { "python3" } else { "python" });
        let has_django = admin != "django-admin"
            || self.folder.can_run(&admin)
            || !self.folder.peek(self.source).contains("django");
        let mut server = self.folder.main_service(
            self.source,
            "django",
            format!("{python} manage.py runserver $PORT"),
        );
        server.port = PortPlan::Usual(8000);
        if !has_django {
            self.folder.project.warn(format!(
                "{} has autostart = false, since Django is not installed",
                server.name
            ));
            server.role = Role::Manual("Django was not installed".into());
        }
        let migrate = self.folder.task(
            self.source,
            "migrate",
            format!("{python} manage.py migrate"),
            Role::Job,
        );
        vec![server, Proposal { lines: vec![RUN_FIRST], ..migrate }]
    }

    /// A command that the project names for its server.
    fn script(&self) -> Option<Proposal> {
        SCRIPT_TABLES.into_iter().find_map(|(table, runner)| {
            let scripts = self.pyproject.pointer(table)?;
            let name = SERVER_SCRIPTS.into_iter().find(|name| scripts.get(name).is_some())?;
            Some(self.folder.main_service(
                PYPROJECT,
                name,
                self.command(&format!("{runner}{name}")),
            ))
        })
    }

    /// The application object in one of the usual files, at the top or in a package.
    fn web_application(&self) -> Option<Proposal> {
        let folder = self.folder;
        let packages = |parent: &'static str| {
            folder.list(parent).into_iter().map(move |it| format!("{parent}{it}/"))
        };
        let is_own = |dir: &String| {
            !dir.starts_with("test")
                && !dir.starts_with("example")
                && !dir.contains(['-', '.', '@'])
                && ![PYPROJECT, "requirements.txt"]
                    .iter()
                    .any(|it| folder.has(&format!("{dir}{it}")))
        };
        let dirs =
            [String::new()].into_iter().chain(packages("").chain(packages("src/")).filter(is_own));
        let files = dirs.flat_map(|dir| APP_FILES.map(|file| format!("{dir}{file}")));
        let server = files.filter(|it| it != "__init__.py").find_map(|file| self.server_for(&file));
        let is_web = ["fastapi", "flask", "starlette", "litestar"]
            .iter()
            .any(|it| self.dependencies.contains(it));
        server.or_else(|| {
            let command = if self.dependencies.contains("flask") {
                "flask --app MODULE run"
            } else {
                "uvicorn MODULE:app"
            };
            let guess = folder.main_service(
                self.source,
                "api",
                self.command(&format!("{command} --port $PORT")),
            );
            is_web.then(|| {
                Proposal { port: PortPlan::Auto, ..guess }
                    .unsure_unless(false, "its application was not found")
            })
        })
    }

    fn server_for(&self, file: &str) -> Option<Proposal> {
        let text = self.folder.peek(file);
        let found = APP.as_ref()?.captures(&text)?;
        let is_flask = found.get(2).map_or(text.contains("Flask("), |it| it.as_str() == "Flask");
        let path = file.trim_end_matches(".py").trim_end_matches("/__init__");
        let is_src_root = !self.folder.has("src/__init__.py");
        let in_src = path.strip_prefix("src/").filter(|_| is_src_root);
        let (command, usual) = match found.get(1).map(|it| it.as_str()) {
            app if is_flask => {
                let (path, app) = (
                    file.trim_end_matches("/__init__.py"),
                    app.map(|it| format!(":{it}")).unwrap_or_default(),
                );
                (format!("flask --app {path}{app} run --debug"), 5000)
            }
            None if !text.contains("FastAPI(") => return None,
            app => {
                // The object may be made by the factory further down.
                let app = app
                    .or(text.contains("\napp = ").then_some("app"))
                    .unwrap_or("create_app --factory");
                let (module, dir) = (
                    in_src.unwrap_or(path).replace('/', "."),
                    in_src.map_or("", |_| " --app-dir src"),
                );
                (format!("uvicorn {module}:{app}{dir} --reload"), 8000)
            }
        };
        let mut task = self.folder.main_service(
            self.source,
            "api",
            self.command(&format!("{command} --port $PORT")),
        );
        let own_port = text
            .split(".run(")
            .nth(1)
            .and_then(|call| call.split_once("port="))
            .and_then(|(_, rest)| as_port(rest.split([',', ')', '\n']).next()?.trim()));
        (task.port, task.env_file) =
            (own_port.map_or(PortPlan::Usual(usual), PortPlan::Fixed), self.folder.env_file());
        let has_server = is_flask
            || !task.command.contains(" run uvicorn")
            || ["uvicorn", "[standard", "[all"].iter().any(|it| self.dependencies.contains(it));
        Some(task.unsure_unless(has_server, "uvicorn is not among the dependencies"))
    }
}
