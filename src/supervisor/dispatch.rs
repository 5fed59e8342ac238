//! What every request goes through: the policy, routing, one operation, and fan-out to other hosts.

use super::{groups, route};
use crate::{
    api::{Answer, Ensure, Operation, Request, Run, Stop},
    check,
    context::Call,
    error::Result,
    guard::GuardedProject,
    local, remote,
    remote::{RemoteTasks, Route},
    task::Name,
};

pub async fn dispatch(call: &Call, request: Request) -> Result<Answer> {
    let group = request.name().filter(|_| request.writes() && request.place().host().is_none());
    let Some(members) = group.and_then(|name| call.declarations().members(name)) else {
        return dispatch_one(call, request).await;
    };
    let perform = |request| -> groups::Performing<'_> { Box::pin(dispatch_one(call, request)) };
    groups::perform_on_members(call, request, members, perform).await
}

async fn dispatch_one(call: &Call, request: Request) -> Result<Answer> {
    if request.writes() {
        call.policy()?.permit_writing()?;
    }
    if let Request::Stop(stop @ Stop { purge: true, .. }) = &request
        && call.caller.remote.is_none()
    {
        remote::forget_tasks_of_removed_hosts(call, stop)?;
    }
    let route = route::choose(call, &request)?;
    if let Some(name) =
        route.as_ref().and_then(|it| it.declared.as_ref()).filter(|_| request.starts())
    {
        check_entries_for_host(call, name)?;
    }
    permit_start(call, &request, route.as_ref())?;
    if let Request::Ensure(_) = request {
        call.workspace.ensured_projects.send_if_modified(|it| it.insert(call.project.clone()));
    }
    // Boxed, since the futures are large and every caller would hold room for them all.
    let answer = match (&route, request.clone()) {
        (Some(route), Request::Check(check)) => {
            Answer::Check(Box::pin(remote::check(call, route, check)).await?)
        }
        (Some(route), request) => Box::pin(remote::forward(call, route, request)).await?,
        (None, _) => Box::pin(perform_here(call, &request)).await?,
    };
    let answer = Box::pin(add_other_hosts(call, &request, route, answer)).await?;
    if let (Request::Check(check), Answer::Check(checked)) = (&request, &answer)
        && !call.caller.is_passive
    {
        GuardedProject::of(call.clone()).note_answer(check, checked);
    }
    Ok(answer)
}

/// [`dispatch`], for a request whose type is known.
pub async fn perform<O: Operation>(call: &Call, request: O) -> Result<O::Answer> {
    dispatch(call, request.into()).await?.try_into()
}

/// Checks what a request asks for. What a start comes to run, its dependencies included, is checked
/// again where its definition is known.
fn permit_start(call: &Call, request: &Request, route: Option<&Route>) -> Result<()> {
    match (request, route) {
        (Request::Run(run), None) if run.declared_job().is_some() => {
            let policy = call.policy()?;
            if call.project != call.own_project {
                policy.permit_undeclared("a cwd in another project")?;
            }
            match run.arguments.is_empty() && run.env.as_ref().is_none_or(|env| env.is_empty()) {
                true => Ok(()),
                false => policy.permit_undeclared("giving a job arguments or env"),
            }
        }
        (Request::Run(run), _) if run.declared_job().is_none() => {
            let policy = call.policy()?;
            policy.permit_undeclared(&call.tool::<Run>())?;
            let spec = run.spec(&call.directory)?;
            match route {
                Some(route) => policy.on(&route.host.entry).permit_commands(&spec),
                None => policy.permit_commands(&spec),
            }
        }
        (Request::Ensure(ensure), None) => {
            let (name, given, policy) = (ensure.name.parse()?, ensure.overlay()?, call.policy()?);
            if call.project != call.own_project {
                policy.permit_undeclared("a cwd in another project")?;
            }
            match call.declarations().get(&name) {
                Some(entry) if !given.beyond(entry).alters_commands() => Ok(()),
                Some(_) => policy.permit_undeclared("giving command, env or ready_command"),
                None => policy.permit_undeclared("a task that the task file does not declare"),
            }
        }
        // A host treats the project that an entry is sent to as that entry's own, so it cannot
        // refuse another `cwd` itself.
        (
            Request::Ensure(Ensure { place, .. }) | Request::Run(Run { place, .. }),
            Some(Route { declared: Some(_), .. }),
        ) if place.is_directory_on_host() => {
            call.policy()?.permit_undeclared("a cwd for an entry on another host")
        }
        _ => Ok(()),
    }
}

/// A host gets only a part of the task file, and so cannot tell which variables no task gives.
fn check_entries_for_host(call: &Call, name: &Name) -> Result<()> {
    let declarations = call.declarations();
    let upstream = declarations.get(name).map(|spec| declarations.upstream(spec));
    for name in upstream.iter().flatten().chain([name]) {
        let Some(spec) = declarations.get(name) else { continue };
        declarations.check_task_variables(name, &declarations.env_files(spec)?)?;
    }
    Ok(())
}

async fn perform_here(call: &Call, request: &Request) -> Result<Answer> {
    let is_used_on_host = |name: &Name| RemoteTasks::of(call).last_claim(name).is_some();
    Ok(match request {
        Request::Ensure(it) => Answer::Ensure(local::ensure(call, it).await?),
        Request::Run(it) => Answer::Run(local::run(call, it, is_used_on_host).await?),
        Request::Stop(it) => Answer::Stop(local::stop(call, it).await?),
        Request::List(it) => Answer::List(local::list(call, it).await?),
        Request::Status(it) => Answer::Status(local::status(call, it).await?),
        Request::Logs(it) => Answer::Logs(local::logs(call, it).await?),
        Request::Wait(it) => Answer::Wait(local::wait(call, it).await?),
        Request::Input(it) => Answer::Input(local::input(call, it).await?),
        Request::Check(it) => Answer::Check(check::check(call, it).await?),
    })
}

/// A request about a whole project also covers the project's tasks on hosts: on the one that it
/// was routed to, or else on all.
async fn add_other_hosts(
    call: &Call,
    request: &Request,
    route: Option<Route>,
    answer: Answer,
) -> Result<Answer> {
    if call.caller.remote.is_some()
        || request.name().is_some()
        || request.place().is_directory_on_host()
    {
        return Ok(answer);
    }
    let host = route.as_ref().map(|route| route.host.name.as_str());
    Ok(match (request, answer) {
        (Request::List(list), Answer::List(listing)) => {
            Answer::List(remote::add_remote_tasks(call, host, list, listing).await)
        }
        (Request::Stop(stop), Answer::Stop(stopped)) => {
            Answer::Stop(remote::stop_all(call, host, stop, stopped).await?)
        }
        (Request::Check(check), Answer::Check(checked)) if host.is_none() => {
            Answer::Check(remote::add_remote_checks(call, check, checked).await)
        }
        (_, answer) => answer,
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use crate::{
        api::{Ensure, Run},
        error::ErrorCode,
        supervisor::{Caller, Options, Supervisor},
    };

    #[tokio::test]
    async fn a_caller_that_is_bound_to_a_project_reaches_no_host() {
        let folder = tempfile::tempdir().unwrap();
        let project = folder.path().canonicalize().unwrap();
        fs::write(project.join("config.toml"), "[hosts.box]\nexec = ['false']").unwrap();
        fs::write(project.join("tasks.toml"), "[tasks.web]\nhost = 'box'\ncommand = 'x'").unwrap();
        let (home, named) = (Some(project.clone()), Some(project.clone()));
        let supervisor =
            Supervisor::new(Options { home, project: named, ..Options::default() }).unwrap();
        let mut run = Run::new("x");
        run.place.host = Some("box".into());
        for (confined_to, code) in
            [(Some(project), ErrorCode::NotAllowed), (None, ErrorCode::Unreachable)]
        {
            let caller = Caller { confined_to, ..Caller::default() };
            assert_eq!(supervisor.perform_for(&caller, run.clone()).await.unwrap_err().code, code);
            assert_eq!(
                supervisor.perform_for(&caller, Ensure::new("web")).await.unwrap_err().code,
                code
            );
        }
    }
}
