//! Answering another machine, whose tasks are then this machine's like any others.

use std::{path::Path, sync::Arc, time::Duration};

use path_clean::PathClean;
use serde_json::Value;
use tokio::{
    net::TcpStream,
    sync::{mpsc::UnboundedSender, watch},
    time::sleep,
};

use super::{
    Caller, Options,
    dispatch::{dispatch, perform},
    feed::Feed,
    measurements::measure,
};
use crate::{
    api::{
        Audience, EnsureStatus, Logs, Ran, Request, SHORT_WAIT_SECS, Task, Wait, Waited,
        relay::{Address, Ask, Entries, HostAnswer, Message, Reply, Watched, decode, encode},
    },
    config::{TaskFile, expand_tilde},
    context::{Call, Declarations, RemoteCaller, Workspace, other_owner},
    error::{Error, Result},
    http::{self, Url},
    local::{self, EarlierAttempt, Receipt},
    store::{Record, TaskDir},
};

/// While a start is waiting for its verdict, the caller is told of the started tasks after each of
/// these pauses.
const STARTED_AFTER: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// The answer to a message. For a tunnel, also the connection to the task's port.
pub struct Hosted(pub HostAnswer, pub Option<TcpStream>);

/// `progress` takes what the message is waiting for, and `replies` what comes before its answer.
pub async fn answer_other_machine(
    options: Options,
    message: Message,
    progress: watch::Sender<String>,
    replies: UnboundedSender<Reply>,
) -> Result<Hosted> {
    let Message {
        id,
        dir,
        policy,
        conversation,
        wake,
        is_passive,
        is_for_person,
        checkout,
        entries,
        ask,
    } = message;
    let workspace = Workspace::open(options, &expand_tilde(dir.as_deref().unwrap_or(".")))?;
    let declarations = entries.map(|entries| as_declarations(entries, &workspace.directory));
    let caller = Caller {
        audience: if is_for_person { Audience::Person } else { Audience::Agent },
        tool_use: Some(id),
        conversation,
        wake,
        is_passive,
        progress: Some(progress),
        remote: Some(Arc::new(RemoteCaller { policy, checkout, declarations })),
        ..Caller::default()
    };
    let cwd = match &ask {
        Ask::Tool(request) => request.place().cwd(),
        Ask::Read(read) => read.logs.place.cwd(),
        Ask::Terminal { cwd, .. } => cwd.as_deref(),
        _ => None,
    };
    let call = &Call::new(&workspace, &caller, cwd)?;
    let mut tunnel = None;
    let value = match ask {
        Ask::Tool(request) if request.writes() => {
            return Ok(Hosted(perform_once(call, request, &replies).await?, None));
        }
        Ask::Tool(request) => encode(&dispatch(call, request).await?),
        Ask::Read(read) => encode(&Feed::new(call.clone(), read).next_batch().await?),
        Ask::Show(tasks) => {
            let show = |it| Ok(task_dir(call, it).read()?.map(|record| view(call, &record)));
            encode(&tasks.iter().map(show).collect::<Result<Vec<_>>>()?)
        }
        Ask::Measure(tasks) => {
            let measure = |(task, last): (Address, _)| {
                let in_project = call.in_directory(task.project.to_str());
                measure(in_project.as_ref().unwrap_or(call), &task, last)
            };
            encode(&Vec::from_iter(tasks.into_iter().map(measure)))
        }
        Ask::Reload(project) => {
            call.policy()?.permit_writing()?;
            let call = local::apply_task_file(call.in_directory(project.to_str())?).await?;
            local::retry_failed_restarts(&call).await;
            Value::Null
        }
        Ask::Watch { task, since, mut position } => {
            let (record, news) =
                local::next_events(call, &task_dir(call, &task), since, &mut position).await?;
            encode(&Watched { task: view(call, &record), news, position })
        }
        Ask::Terminal { name, action, .. } => {
            let terminal = local::Terminal::of(call.clone(), &name).await?;
            if let (Some(terminal), Some(action)) = (&terminal, action) {
                terminal.perform(action).await?;
            }
            terminal.is_some().into()
        }
        Ask::Tunnel(task) => {
            tunnel = Some(connect(call, &task, None).await?);
            Value::Null
        }
        Ask::TunnelToPort { task, port } => {
            tunnel = Some(connect(call, &task, Some(port)).await?);
            Value::Null
        }
    };
    Ok(Hosted(host_answer(call, value), tunnel))
}

/// Performs a request that writes, unless an earlier attempt has done so before it was cut.
async fn perform_once(
    call: &Call,
    mut request: Request,
    replies: &UnboundedSender<Reply>,
) -> Result<HostAnswer> {
    call.policy()?.permit_writing()?;
    let id = call.caller.tool_use.as_deref().unwrap_or_default();
    let (receipt, earlier) = Receipt::take(call.store(), id).await?;
    match (&mut request, earlier) {
        (_, EarlierAttempt::Nothing) => {}
        (Request::Run(run), earlier) => {
            if let Some((name, status)) = job_of(call, earlier)? {
                let wait_secs = run.wait_secs.or(Some(SHORT_WAIT_SECS));
                let Waited { task, output, cursor, hint, .. } =
                    perform(call, Wait { wait_secs, ..Wait::new(name) }).await?;
                return Ok(host_answer(call, encode(&Ran { status, task, output, cursor, hint })));
            }
        }
        (_, EarlierAttempt::Answered(outcome)) => {
            return outcome.inspect(|_| tell_started(call, replies));
        }
        (Request::Input(_), EarlierAttempt::Begun) => {
            return Err(Error::internal(format!(
                "the connection was cut, and the input may or may not have arrived; {} shows what \
                 the task did",
                call.tool::<Logs>()
            )));
        }
        (Request::Ensure(ensure), EarlierAttempt::Begun) => {
            ensure.force &= started(call, call.state().task_dirs()?).is_empty()
        }
        (_, EarlierAttempt::Begun) => {}
    }
    let is_ensure = matches!(request, Request::Ensure(_));
    let tell_meanwhile = async {
        for pause in STARTED_AFTER {
            sleep(pause).await;
            tell_started(call, replies);
        }
        std::future::pending().await
    };
    let outcome = tokio::select! { outcome = dispatch(call, request) => outcome, never = tell_meanwhile => never };
    let outcome = outcome.map(|answer| host_answer(call, encode(&answer)));
    receipt.store_outcome(&outcome);
    if is_ensure {
        tell_started(call, replies);
    }
    outcome
}

fn host_answer(call: &Call, value: Value) -> HostAnswer {
    HostAnswer { value, project: call.own_project.clone() }
}

/// The job that an earlier attempt at a `task_run` came to, and the status that it had to give.
fn job_of(call: &Call, earlier: EarlierAttempt) -> Result<Option<(String, EnsureStatus)>> {
    if let EarlierAttempt::Answered(Ok(HostAnswer { value, .. })) = earlier {
        return decode(value).map(|Ran { task, status, .. }| Some((task.name, status)));
    }
    let record = started(call, call.state().task_dirs()?).pop();
    Ok(record.map(|record| (record.name.to_string(), EnsureStatus::Started)))
}

/// Those of `dirs` whose latest run this request began.
fn started(call: &Call, dirs: Vec<TaskDir>) -> Vec<Record> {
    let records = dirs.into_iter().filter_map(|dir| dir.read().ok()?);
    records.filter(|record| record.origin.tool_use == call.caller.tool_use).collect()
}

/// Tells of the tasks that the request began, and of the entries that it brought, which may have been running before.
fn tell_started(call: &Call, replies: &UnboundedSender<Reply>) {
    let mut records = started(call, call.state().active_task_dirs().unwrap_or_default());
    if let Some(sent) = call.caller.remote.as_ref().and_then(|it| it.declarations.as_ref()) {
        records.retain(|record| sent.get(&record.name).is_none());
        records.extend(sent.names().filter_map(|name| call.state().task_dir(name).read().ok()?));
        records.retain(|record| other_owner(call, record).is_none());
    }
    let describe = |record: &Record| {
        let address = Address { project: record.project.clone(), name: record.name.clone() };
        (address, Task::of(call, record))
    };
    if !records.is_empty() {
        let _ = replies.send(Reply::Started(records.iter().map(describe).collect()));
    }
}

/// Makes another machine's entries this machine's own.
fn as_declarations(Entries { path, mut tasks, env_files }: Entries, dir: &Path) -> Declarations {
    for spec in tasks.values_mut() {
        spec.cwd = dir.join(expand_tilde(&spec.cwd)).clean();
        spec.host = None;
    }
    // A checkout here may have a task file at the very same path, and must not be taken for it.
    Declarations::sent(
        format!("client:{}", path.display()).into(),
        TaskFile { tasks, ..TaskFile::default() },
        env_files,
    )
}

fn task_dir(call: &Call, task: &Address) -> TaskDir {
    call.store().project(&task.project).task_dir(&task.name)
}

/// Describes a task from within its own project, since only there can `stale` be worked out.
fn view(call: &Call, record: &Record) -> Task {
    Task::of(call.in_directory(record.project.to_str()).as_ref().unwrap_or(call), record)
}

/// Connects to a port that the task listens on now, by default that of its URL.
async fn connect(call: &Call, task: &Address, port: Option<u16>) -> Result<TcpStream> {
    let record = task_dir(call, task).read()?;
    let urls = record
        .iter()
        .flat_map(|it| it.url.iter().chain(port.iter().flat_map(|_| &it.listeners.urls)));
    let url = urls
        .filter_map(|url| url.parse::<Url>().ok())
        .find(|url| port.is_none_or(|port| port == url.port()));
    let connected = match (url, port) {
        (Some(url), _) => http::connect(&url).await.map_err(std::io::Error::other),
        (_, Some(port)) if record.is_some_and(|it| it.ports.contains(&port)) => {
            TcpStream::connect(("localhost", port)).await
        }
        _ => return Err(Error::invalid(format!("{} does not listen there now", task.name))),
    };
    connected
        .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
        .map_err(|cause| Error::io("connect to the task", &cause))
}
