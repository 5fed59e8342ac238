//! The queues that all of a user's projects share.
//!
//! ```text
//! queues/QUEUE.NUMBER_MARKER/   one job's place, whether it waits or runs
//!     alive                     locked by the job's keeper
//!     job.json                  who it is, and how to find its processes
//!     socket                    for those behind it to wait on
//! ```
//!
//! A job may run when fewer live places are ahead of its own than the queue has slots. So there is
//! no counter to go wrong, and no step needs a lock on the whole queue.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{LostRun, Store, files};
use crate::{
    os::{self, LivenessLock},
    task::Name,
};

const ALIVE: &str = "alive";
const JOB: &str = "job.json";

pub struct Queue {
    folder: PathBuf,
    id: String,
}

/// One job's place in a queue.
#[derive(Clone, PartialEq)]
pub struct Place(PathBuf);

/// A place whose lock this process holds. Dropping it leaves the place to be cleared by the next job.
pub struct HeldPlace {
    pub place: Place,
    _lock: LivenessLock,
}

#[derive(Serialize, Deserialize)]
pub struct QueuedJob {
    pub queue: Name,
    pub name: Name,
    pub project: PathBuf,
    /// Set from the moment that it may have processes.
    pub run: Option<LostRun>,
}

impl Store {
    pub fn queue(&self, name: &Name) -> Queue {
        Queue { folder: self.queues_dir(), id: files::id(name.as_str(), name.as_str().as_bytes()) }
    }

    /// The place with this [`Place::id`], which may come from any process's environment.
    pub fn place(&self, id: &str) -> Option<Place> {
        let (queue, number) = id.split_once('.')?;
        (files::is_id(queue) && files::is_id(number)).then(|| Place(self.queues_dir().join(id)))
    }

    fn queues_dir(&self) -> PathBuf {
        self.root().join("queues")
    }
}

impl Queue {
    /// Takes the last place. `marker` is unique to the run.
    pub fn join(&self, job: &QueuedJob, marker: &str) -> io::Result<HeldPlace> {
        // Nobody looks at a name that begins with a dot, so the place appears complete.
        let mut place = Place(self.folder.join(format!(".{marker}")));
        os::files::create_private_dir(&place.0)?;
        let lock = LivenessLock::take(&place.0.join(ALIVE))?.ok_or(io::ErrorKind::WouldBlock)?;
        place.describe(job)?;
        // Another job may have taken a later place meanwhile, and started without seeing this one.
        loop {
            let last = self.places()?.pop();
            if last.as_ref() == Some(&place) {
                return Ok(HeldPlace { place, _lock: lock });
            }
            let number = last.and_then(|it| it.number()).unwrap_or(0) + 1;
            let next = Place(self.folder.join(format!("{}.{number:012}_{marker}", self.id)));
            fs::rename(&place.0, &next.0)?;
            place = next;
        }
    }

    /// The places before `own`, first one first.
    pub fn ahead_of(&self, own: &Place) -> io::Result<Vec<Place>> {
        Ok(self.places()?.into_iter().take_while(|place| place.id() < own.id()).collect())
    }

    pub fn places(&self) -> io::Result<Vec<Place>> {
        let mut names = files::names(&self.folder).map_err(io::Error::other)?;
        names.retain(|name| name.split_once('.').is_some_and(|(queue, _)| queue == self.id));
        names.sort();
        Ok(names.into_iter().map(|name| Place(self.folder.join(name))).collect())
    }
}

impl Place {
    pub fn id(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether another process holds it. Asking this of a place that this process holds would drop
    /// the lock.
    pub fn is_held(&self) -> bool {
        LivenessLock::is_held(&self.0.join(ALIVE)).unwrap_or(true)
    }

    /// The queue of the jobs that its job starts, which take turns in its slot.
    pub fn inner_queue(&self) -> Queue {
        let folder = self.0.parent().unwrap_or(&self.0).to_owned();
        Queue { folder, id: files::id("inner", self.id().as_bytes()) }
    }

    /// The live job that keeps this place taken: its own, or else the first of its inner queue.
    pub fn occupant(&self) -> Option<Place> {
        if self.is_held() {
            return Some(self.clone());
        }
        self.inner_places().iter().find_map(Place::occupant)
    }

    pub fn inner_places(&self) -> Vec<Place> {
        self.inner_queue().places().unwrap_or_default()
    }

    /// Whether its job, or one in its inner queue, may have left processes.
    pub fn may_have_processes(&self) -> bool {
        self.job().is_some_and(|job| job.run.is_some())
            || self.inner_places().iter().any(Place::may_have_processes)
    }

    /// Removes a place that has neither an occupant nor processes.
    pub fn discard(&self) {
        self.inner_places().iter().for_each(Place::discard);
        self.take_over().into_iter().flatten().for_each(HeldPlace::leave);
    }

    pub fn job(&self) -> Option<QueuedJob> {
        serde_json::from_str(&files::read(&self.0.join(JOB)).ok()??).ok()
    }

    pub fn describe(&self, job: &QueuedJob) -> io::Result<()> {
        files::replace(&self.0.join(JOB), &serde_json::to_vec(job)?)
    }

    /// Takes the place of a job whose keeper is gone. `None` if it is held, or has been removed.
    pub fn take_over(&self) -> io::Result<Option<HeldPlace>> {
        match LivenessLock::take(&self.0.join(ALIVE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            taken => Ok(taken?.map(|lock| HeldPlace { place: self.clone(), _lock: lock })),
        }
    }

    fn number(&self) -> Option<u64> {
        self.id().split_once('.')?.1.split_once('_')?.0.parse().ok()
    }
}

impl HeldPlace {
    /// Gives the place up, once none of its job's processes is left. It stays taken while the jobs
    /// that this one has started go on.
    pub fn leave(self) {
        let path = &self.place.0;
        if !self.place.inner_places().is_empty() {
            return files::remove(&path.join(JOB));
        }
        let hidden = path.with_file_name(format!(".{}", self.place.id()));
        files::remove(if fs::rename(path, &hidden).is_ok() { &hidden } else { path });
    }
}
