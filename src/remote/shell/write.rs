//! Starting and stopping jobs that `sh` keeps.

use super::{
    Attempt, copy,
    job::{Job, Key, Meta},
};
use crate::{
    api::{
        EnsureStatus, Hint, Ran, Run, SHORT_WAIT_SECS, Stop, Stopped, deadline, filled,
        relay::{Address, encode},
    },
    context::generate_name,
    error::{Error, Result, excerpt},
    remote::{
        exchange::OnStarted,
        session::{Mode, SessionError},
    },
    store::files,
    task::{Name, Signal, Spec},
};

/// Each failed claim means that another caller has started a job, so few are ever needed.
const MAX_CLAIMS: usize = 20;
/// One more than a task shows, so that the cut is marked there.
const MAX_COMMAND_CHARS: usize = 1001;

impl Attempt<'_> {
    pub async fn run(
        &mut self,
        request: Run,
        id: &str,
        on_started: OnStarted<'_>,
    ) -> Result<Ran, SessionError> {
        if request.interactive || request.pty {
            return Err(self.needs_taskward("a job that takes input"));
        }
        if request.queue()?.is_some() {
            return Err(self.needs_taskward("a queue"));
        }
        let spec = request.spec(&self.at.directory)?;
        let deadline = deadline(request.wait_secs, SHORT_WAIT_SECS)?;
        let (job, status) = self.converge(&request, &spec, id).await?;
        on_started(Mode::Shell, job.address().clone(), job.task(self.call));
        let job = self.await_end(job, deadline).await?;
        let record = self.record(&job).await?;
        Ok(Ran::of(self.call, status, job.task(self.call), &record))
    }

    /// The job that this request has started, now or in an earlier attempt, or the one in its way.
    async fn converge(
        &mut self,
        request: &Run,
        spec: &Spec,
        id: &str,
    ) -> Result<(Job, EnsureStatus), SessionError> {
        let digest = files::hash(
            encode(&(&spec.command, &spec.cwd, &spec.env, spec.sudo)).to_string().as_bytes(),
        );
        let limits = &self.call.policy()?.limits;
        for _ in 0..MAX_CLAIMS {
            let mut jobs = self.shell.jobs(&Key::default()).await?;
            let own_run =
                |job: &Job| job.runs().find(|it| it.meta.request == id).map(|it| it.number);
            if let Some((index, run)) =
                jobs.iter().enumerate().find_map(|(at, it)| Some((at, own_run(it)?)))
            {
                let own = jobs.swap_remove(index);
                self.prune(&jobs, &own).await?;
                return Ok((own.up_to(run), EnsureStatus::Started));
            }
            let live = jobs.iter().filter(|job| job.is_alive()).count();
            jobs.retain(|job| job.address().project == self.at.project);
            let name = choose_name(request, &jobs)?;
            let run = match jobs.into_iter().find(|job| job.address().name == name) {
                Some(job) if job.is_alive() && job.latest.meta.digest == digest => {
                    return Ok((job, EnsureStatus::AlreadyRunning));
                }
                Some(job) if job.is_alive() => {
                    let owner = self.other_owner(&job).map(|it| format!(", started by {it}"));
                    let owner = owner.unwrap_or_default();
                    return Err(Error::invalid(format!(
                        "{name} is running with another command, cwd or env{owner}; stop it first, or choose another name"
                    ))
                    .into());
                }
                last => last.map_or(1, |job| job.latest.number + 1),
            };
            if live >= limits.live_tasks {
                let message = format!("{live} jobs are alive, which is the limit; stop one first");
                return Err(Error::limit(message).into());
            }
            let address = Address { project: self.at.project.clone(), name };
            let folder = format!("{}.{run}", Key::of(&address).stem());
            let command = excerpt(&request.command, MAX_COMMAND_CHARS);
            let (cwd, checkout) = (spec.cwd.clone(), self.checkout.cloned());
            let meta = Meta { address, command, cwd, digest, request: id.into(), checkout };
            self.shell.start(&folder, &meta, spec, limits.log_limit).await?;
        }
        Err(Error::internal("the job could not claim its name; try again, or with another").into())
    }

    /// Removes the jobs that are past their retention, and all but the last two runs of `own`.
    async fn prune(&mut self, others: &[Job], own: &Job) -> Result<(), SessionError> {
        let retention = self.call.policy()?.limits.retention.duration();
        let has_expired = |job: &&Job| {
            !job.is_alive()
                && job.now.since(job.latest.ended_at.unwrap_or(job.latest.started_at)) > retention
        };
        let runs =
            others.iter().filter(has_expired).flat_map(Job::runs).chain(own.runs().rev().skip(2));
        self.shell.remove(&runs.map(|run| run.folder.clone()).collect::<Vec<_>>()).await?;
        Ok(copy::prune(self.call)?)
    }

    pub async fn stop(&mut self, request: Stop) -> Result<Stopped, SessionError> {
        let (name, signal) = (request.name_or_all()?, request.signal()?.unwrap_or(Signal::TERM));
        let jobs = match name {
            Some(name) => vec![self.find(name).await?],
            None => self.shell.jobs(&Key::project(&self.at.project)).await?,
        };
        let (mut names, mut forced, mut outcome) = (Vec::new(), false, Ok(()));
        let mut spared = Vec::new();
        for job in jobs {
            let name = &job.address().name;
            if let Some(owner) = self.other_owner(&job).filter(|_| request.keeps_to_own_tasks()) {
                spared.extend(
                    job.is_alive().then(|| Hint::OwnedByOther { task: name.clone(), owner }),
                );
                continue;
            }
            // A lost one may have left processes behind.
            if job.latest.ended_at.is_none() {
                self.call.show_progress(format!("{name}: stopping"));
                let stop = self.shell.stop(&job.latest.folder, signal).await?;
                if !stop.stuck.is_empty() {
                    let message = format!(
                        "{name} still runs: could not end pid {}; it needs someone with more rights",
                        stop.stuck
                    );
                    outcome = outcome.and(Err(Error::internal(message)));
                    continue;
                }
                forced |= stop.forced;
                names.extend(stop.was_alive.then(|| name.clone()));
            }
            if request.purge {
                self.shell
                    .remove(&job.runs().map(|run| run.folder.clone()).collect::<Vec<_>>())
                    .await?;
                copy::remove(self.call, self.host, job.address());
            }
        }
        outcome?;
        let mut stopped = Stopped { forced, ..request.answer(&names) };
        spared.into_iter().for_each(|hint| stopped.add_hint(self.call.word(hint)));
        Ok(stopped)
    }

    /// Names who started the job, if that is another checkout than the caller's.
    fn other_owner(&self, job: &Job) -> Option<String> {
        let (owner, own) = job.latest.meta.checkout.as_ref().zip(self.checkout)?;
        (owner != own).then(|| owner.to_string())
    }
}

fn choose_name(request: &Run, taken: &[Job]) -> crate::error::Result<Name> {
    match filled(&request.name) {
        Some(name) => name.parse(),
        None => generate_name(&request.command, |name| {
            Ok(taken.iter().all(|job| job.address().name != *name).then(|| name.clone()))
        }),
    }
}
