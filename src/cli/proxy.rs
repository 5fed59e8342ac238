//! `taskward proxy`: the proxy for named URLs.

use std::path::PathBuf;

use console::style;
use serde::Serialize;

use super::{
    console::{Console, Exit, say, show_hint},
    render,
};
use crate::{
    error::Result,
    proxy,
    supervisor::{Options, ProxyRecord, Supervisor},
    task::Name,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the proxy in the background, unless it is running
    Start {
        #[arg(long, help = format!("Its port; 0 picks a free one [default: {}]", proxy::DEFAULT_PORT))]
        port: Option<u16>,
    },
    /// Stop the proxy, and leave the tasks running
    Stop,
    /// Say whether the proxy is running, and list the names
    Status,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Report {
    status: Status,
    port: Option<u16>,
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    names: Vec<NamedTask>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Started,
    AlreadyRunning,
    Running,
    Stopped,
    NotRunning,
}

#[derive(Serialize)]
struct NamedTask {
    named_url: String,
    name: Name,
    project: PathBuf,
}

pub async fn run(arguments: Arguments, options: Options, console: &Console) -> Result<Exit> {
    let supervisor = Supervisor::new(options)?;
    let (status, running) = match arguments.action {
        Action::Start { port } => match proxy::start(&supervisor, port).await? {
            (running, true) => (Status::Started, Some(running)),
            (running, false) => (Status::AlreadyRunning, Some(running)),
        },
        Action::Stop if proxy::stop(&supervisor).await? => (Status::Stopped, None),
        Action::Stop => (Status::NotRunning, None),
        Action::Status => match supervisor.proxy_dir().running() {
            None => (Status::NotRunning, None),
            running => (Status::Running, running),
        },
    };
    let names = running.as_ref().map(|it| names(&supervisor, it)).transpose()?.unwrap_or_default();
    let (port, pid) = running.map(|it| (it.port, it.process.pid)).unzip();
    console.show(&Report { status, port, pid, names }, show);
    let is_down = matches!(arguments.action, Action::Status) && status == Status::NotRunning;
    Ok(if is_down { Exit::Failed } else { Exit::Success })
}

fn names(supervisor: &Supervisor, proxy: &ProxyRecord) -> Result<Vec<NamedTask>> {
    let labels = supervisor.assign_labels()?;
    let names = labels.iter().map(|(project, name, label)| NamedTask {
        named_url: proxy.origin(label),
        name: name.clone(),
        project: project.into(),
    });
    Ok(names.collect())
}

fn show(report: &Report) {
    let Some((port, pid)) = report.port.zip(report.pid) else {
        return say(match report.status {
            Status::Stopped => "stopped the proxy",
            _ => "the proxy is not running",
        });
    };
    let already = if report.status == Status::AlreadyRunning { "already " } else { "" };
    say(format_args!("the proxy is {already}running on port {port}, pid {pid}"));
    if report.names.is_empty() {
        return show_hint(Some(&format!("A task will be at http://TASK-FOLDER.localhost:{port}.")));
    }
    let header = ["URL", "TASK", "PROJECT"].map(|it| style(it).bold().to_string());
    let row = |it: &NamedTask| {
        let project = it.project.to_string_lossy().replace(char::is_control, " ");
        [it.named_url.clone(), it.name.to_string(), project]
    };
    render::table(
        [header].into_iter().chain(report.names.iter().map(row)).map(Vec::from).collect(),
    );
}
