//! The far side: answers another machine's requests on standard input and output, one at a time.
//!
//! It holds nothing. The tasks that it starts have keepers of their own, like any others.

mod watch;

use std::{
    env,
    io::{self, Write},
    path::Path,
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use path_clean::PathClean;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Stdin},
    time::sleep,
};

use super::{
    protocol::{
        Address, Answer, Ask, Entries, Greeting, PROTOCOL, Reply, Request, VERSION, encode,
        understand,
    },
    receipt::{Earlier, Receipt},
};
use crate::{
    config::{TaskFile, with_home},
    error::{Error, Result},
    store::{Record, TaskDir},
    supervisor::{
        Call, Caller, Declarations, Ensure, Input, List, Logs, Operation, Options, Perform, Place,
        RemoteCaller, Run, SHORT_WAIT_SECS, Status, Stop, Supervisor, Task, Wait,
        canonical_directory, check::Check,
    },
};

const BEAT: Duration = Duration::from_secs(1);
/// Most starts are answered sooner, and are not worth a message of their own.
const STARTED_AFTER: Duration = Duration::from_millis(250);

/// Returns when the other side has hung up.
pub async fn serve(options: Options) -> Result<()> {
    let start = env::current_dir().unwrap_or_else(|_| "/".into());
    let mut input = BufReader::new(tokio::io::stdin());
    say(&Greeting { protocol: PROTOCOL, version: VERSION.into() });
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line).await.is_ok() && line.ends_with(b"\n") {
        let (progress, shown) = tokio::sync::watch::channel(String::new());
        let heart = Heart::start(shown);
        let outcome = async {
            let sent = serde_json::from_slice(&std::mem::take(&mut line)).unwrap_or_default();
            let mut request: Request = understand(&sent).map_err(too_old)?;
            let dir = with_home(request.dir.as_deref().unwrap_or("."));
            let dir = canonical_directory(&start.join(dir))?;
            env::set_current_dir(&dir)
                .map_err(|cause| Error::io("enter the host's dir", &cause))?;
            let declarations = request.entries.take().map(|entries| settle_in(entries, &dir));
            let caller = Caller {
                tool_use: Some(request.id.clone()),
                conversation: request.conversation,
                wake: request.wake,
                is_passive: request.is_passive,
                progress: Some(progress),
                remote: Some(Arc::new(RemoteCaller { terms: request.terms.clone(), declarations })),
                ..Caller::default()
            };
            let supervisor = Supervisor::new(options.clone())?;
            Ok((supervisor.own_call(&caller)?, request.ask))
        };
        let outcome = match outcome.await {
            Ok((call, Ask::Tunnel(task))) => {
                drop(heart);
                return watch::tunnel(&call, &task, input).await;
            }
            Ok((call, ask)) => answer(&call, ask, &mut input).await,
            Err(error) => Err(error),
        };
        drop(heart);
        say(&outcome.map_or_else(Reply::Refused, Reply::Done));
    }
    Ok(())
}

async fn answer(call: &Call, ask: Ask, input: &mut BufReader<Stdin>) -> Result<Answer> {
    let value = match ask {
        Ask::Tool { name, arguments } => return tool(call, &name, arguments, input).await,
        Ask::Show(tasks) => {
            let show = |it| Ok(task_dir(call, it).read()?.map(|record| view(call, &record)));
            encode(&tasks.iter().map(show).collect::<Result<Vec<_>>>()?)
        }
        Ask::Reload(project) => {
            call.policy()?.permit_writing()?;
            encode(&in_project(call, &project)?.apply_task_file().await.map(drop)?)
        }
        Ask::Watch { task, since, position } => {
            encode(&while_heard(input, watch::watch(call, &task, since, position)).await?)
        }
        Ask::Tunnel(_) => Value::Null,
    };
    Ok(Answer { value, project: call.project.clone() })
}

async fn tool(
    call: &Call,
    name: &str,
    arguments: Value,
    input: &mut BufReader<Stdin>,
) -> Result<Answer> {
    match name {
        Ensure::TOOL => operate::<Ensure>(call, arguments, input).await,
        Run::TOOL => operate::<Run>(call, arguments, input).await,
        Stop::TOOL => operate::<Stop>(call, arguments, input).await,
        List::TOOL => operate::<List>(call, arguments, input).await,
        Status::TOOL => operate::<Status>(call, arguments, input).await,
        Logs::TOOL => operate::<Logs>(call, arguments, input).await,
        Wait::TOOL => operate::<Wait>(call, arguments, input).await,
        Input::TOOL => operate::<Input>(call, arguments, input).await,
        Check::TOOL => operate::<Check>(call, arguments, input).await,
        _ => Err(too_old(name.into())),
    }
}

/// A read ends with the connection. Anything else is seen through, for a repetition to find.
async fn operate<O: Operation>(
    call: &Call,
    mut arguments: Value,
    input: &mut BufReader<Stdin>,
) -> Result<Answer> {
    let request: O = understand(&arguments).map_err(too_old)?;
    let call = &call.supervisor.call(&call.caller, request.place())?;
    if !request.writes() {
        return while_heard(input, perform(call, request)).await;
    }
    call.policy()?.permit_writing()?;
    let id = call.caller.tool_use.as_deref().unwrap_or_default();
    let (receipt, earlier) = Receipt::take(call.supervisor.store(), id).await?;
    match (O::TOOL, earlier) {
        (_, Earlier::Nothing) => {}
        (Run::TOOL, earlier) => {
            if let Some((name, status)) = job_of(call, earlier)? {
                return resume(call, name, status, &arguments).await;
            }
        }
        (_, Earlier::Answered(outcome)) => return outcome.inspect(|_| tell_started(call)),
        (Input::TOOL, Earlier::Begun) => {
            return Err(Error::internal(
                "the connection was cut, and the input may or may not have arrived; task_logs shows \
                 what the task did",
            ));
        }
        (Ensure::TOOL, Earlier::Begun) if !started(call, call.state().task_dirs()?).is_empty() => {
            arguments["force"] = false.into();
        }
        (_, Earlier::Begun) => {}
    }
    let request: O = understand(&arguments).map_err(too_old)?;
    let herald = async {
        sleep(STARTED_AFTER).await;
        tell_started(call);
        sleep(BEAT).await;
        tell_started(call);
        std::future::pending().await
    };
    let outcome =
        tokio::select! { outcome = perform(call, request) => outcome, never = herald => never };
    receipt.sign(&outcome);
    if O::TOOL == Ensure::TOOL {
        tell_started(call);
    }
    outcome
}

async fn perform<O: Operation>(call: &Call, request: O) -> Result<Answer> {
    Ok(Answer { value: encode(&request.perform(call).await?), project: call.own_project.clone() })
}

/// The job that an earlier attempt at a `task_run` came to, and the status that it had to give.
fn job_of(call: &Call, earlier: Earlier) -> Result<Option<(String, Value)>> {
    if let Earlier::Answered(Ok(Answer { value, .. })) = earlier {
        return Ok(value["task"]["name"].as_str().map(|it| (it.into(), value["status"].clone())));
    }
    let record = started(call, call.state().task_dirs()?).pop();
    Ok(record.map(|record| (record.name.to_string(), "started".into())))
}

/// The answer to a `task_run` whose job is there already, as the job is now.
async fn resume(call: &Call, name: String, status: Value, arguments: &Value) -> Result<Answer> {
    let wait_secs = arguments["wait_secs"].as_f64().or(Some(SHORT_WAIT_SECS));
    let mut answer = perform(call, Wait { wait_secs, ..Wait::new(name) }).await?;
    answer.value["status"] = status;
    Ok(answer)
}

/// Those of `slots` whose latest run this request began.
fn started(call: &Call, dirs: Vec<TaskDir>) -> Vec<Record> {
    let records = dirs.into_iter().filter_map(|dir| dir.read().ok()?);
    records.filter(|record| record.origin.tool_use == call.caller.tool_use).collect()
}

/// What the request began, and the entries that it brought, which may have been running before.
fn tell_started(call: &Call) {
    let mut records = started(call, call.state().active_task_dirs().unwrap_or_default());
    if let Some(sent) = call.caller.remote.as_ref().and_then(|it| it.declarations.as_ref()) {
        records.retain(|record| sent.get(&record.name).is_none());
        records.extend(sent.names().filter_map(|name| call.state().task_dir(name).read().ok()?));
    }
    let describe = |record: &Record| {
        let address = Address { project: record.project.clone(), name: record.name.clone() };
        (address, Task::of(call, record))
    };
    if !records.is_empty() {
        say(&Reply::Started(records.iter().map(describe).collect()));
    }
}

/// Makes another machine's entries this machine's own.
fn settle_in(Entries { path, mut tasks, env_files }: Entries, dir: &Path) -> Declarations {
    for spec in tasks.values_mut() {
        spec.cwd = dir.join(with_home(&spec.cwd)).clean();
        spec.host = None;
    }
    // A checkout here may have a task file at the very same path, and must not be taken for it.
    Declarations::sent(format!("client:{}", path.display()).into(), TaskFile { tasks }, env_files)
}

fn task_dir(call: &Call, task: &Address) -> TaskDir {
    call.supervisor.store().project(&task.project).task_dir(&task.name)
}

fn in_project(call: &Call, project: &Path) -> Result<Call> {
    call.supervisor.call(&call.caller, &Place::at(project))
}

/// Only from its own project can a task be seen to be stale.
fn view(call: &Call, record: &Record) -> Task {
    Task::of(in_project(call, &record.project).as_ref().unwrap_or(call), record)
}

async fn while_heard<T>(
    input: &mut BufReader<Stdin>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let hangup = async {
        if input.fill_buf().await.is_ok_and(|next| !next.is_empty()) {
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = hangup => Err(Error::internal("the call was cancelled")),
    }
}

fn too_old(unknown: String) -> Error {
    Error::invalid(format!(
        "taskward {VERSION} does not know {unknown}; upgrade taskward on this host to the version \
         of the calling machine"
    ))
}

/// The first newline ends whatever else has written to this output.
fn say(message: &impl Serialize) {
    let _ = io::stdout().write_all(format!("\n{}\n", json!(message)).as_bytes());
}

/// Beats until dropped. It has a thread, so that a long search does not pass for a cut.
struct Heart(Option<(mpsc::Sender<()>, thread::JoinHandle<()>)>);

impl Heart {
    fn start(progress: tokio::sync::watch::Receiver<String>) -> Self {
        let (life, death) = mpsc::channel();
        let beat = move || {
            while death.recv_timeout(BEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
                let progress = progress.borrow().clone();
                say(&Reply::Beat(progress));
            }
        };
        Self(thread::Builder::new().spawn(beat).ok().map(|thread| (life, thread)))
    }
}

impl Drop for Heart {
    fn drop(&mut self) {
        if let Some((life, thread)) = self.0.take() {
            drop(life);
            let _ = thread.join();
        }
    }
}
