//! What all of a user's projects share: the number of live tasks, and the ports.

use std::{
    fs,
    net::{IpAddr, Ipv4Addr},
    ops::Range,
    path::PathBuf,
};

use super::{Lock, Record, Store, TaskDir, TaskLock, files};
use crate::{
    error::{Error, Result},
    os,
};

/// Below every system's range of ephemeral ports, and above the ports that tools default to.
const AUTO_PORTS: Range<u16> = 20000..30000;
/// At most this many ports are skipped because an ended task had them and may want them back.
const MAX_SKIPPED_CLAIMS: usize = 100;

/// An automatic port is shared with no other task, whichever addresses the two would use.
const ANY: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// A lock over the count of live tasks and the port claims, held briefly before a task starts.
pub struct Admission<'a> {
    dir: &'a TaskDir,
    _lock: Lock,
}

/// Why a task cannot have a port.
pub enum PortRefusal {
    /// A live task has been given it, and may not listen yet.
    Reserved(TaskDir),
    Bound,
}

impl TaskLock {
    pub async fn admission(&self) -> Result<Admission<'_>> {
        self.task_dir().admission().await
    }
}

impl TaskDir {
    /// The automatic port that the task has, or else the one that its next run is to get. Other
    /// tasks may be told of it before it has ever run.
    pub async fn reserve_port(&self) -> Result<u16> {
        self.store().create()?;
        let admission = self.admission().await?;
        match self.reserved_port() {
            // Someone is starting the task, which may be the listener on that port by now.
            Some(port) if self.live_entry().exists() => Ok(port),
            _ => admission.claim_any_port(self.read().ok().flatten().and_then(|it| it.port)),
        }
    }

    /// The task's automatic port, unless another task has been given that since.
    pub fn reserved_port(&self) -> Option<u16> {
        let port = files::read(&self.reservation()).ok()??.parse().ok()?;
        (self.store().port_claimant(port).as_ref() == Some(self)).then_some(port)
    }

    /// It is outside the task's folder, which exists only once the task has been started.
    fn reservation(&self) -> PathBuf {
        self.project().dir().join("ports").join(self.id())
    }

    async fn admission(&self) -> Result<Admission<'_>> {
        Ok(Admission {
            _lock: Lock::take(&self.store().root().join("admission")).await?,
            dir: self,
        })
    }
}

impl Admission<'_> {
    /// Counts the task as live, until its keeper ends or the task lock is released without one.
    pub fn count_as_live(&self, limit: usize) -> Result<()> {
        let store = self.dir.store();
        if files::names(&store.live_dir())?.len() >= limit {
            let is_other_live = |dir: &&TaskDir| *dir != self.dir && is_live(dir);
            if store.active_task_dirs()?.iter().filter(is_other_live).count() >= limit {
                return Err(Error::limit(format!(
                    "{limit} tasks are alive, which is the limit; stop one, or raise \
                     limits.live_tasks in config.toml"
                )));
            }
        }
        files::touch(&self.dir.live_entry())
    }

    /// Claims `port` on the addresses `hosts`. Others may have it on other addresses.
    pub fn claim_port(&self, port: u16, hosts: &[IpAddr]) -> Result<Result<(), PortRefusal>> {
        let is_free = os::is_port_free_on(port, hosts);
        match self.other_claimant(port).filter(|other| is_claim_in_force(other, port)) {
            Some(other) if !is_free || may_take(&other, port, hosts) => {
                Ok(Err(PortRefusal::Reserved(other)))
            }
            _ if !is_free => Ok(Err(PortRefusal::Bound)),
            _ => self.record_claim(port).map(Ok),
        }
    }

    /// Claims the task's reserved port, or `last`, the port that it had, or else the first free one
    /// of a sequence that follows from its project and name.
    pub fn claim_any_port(&self, last: Option<u16>) -> Result<u16> {
        let skip = files::hash(self.dir.id().as_bytes()) as usize % AUTO_PORTS.len();
        let sequence = AUTO_PORTS.cycle().skip(skip).take(AUTO_PORTS.len());
        let reserved = self.dir.reserved_port();
        let last = reserved.or(last).filter(|port| AUTO_PORTS.contains(port));
        for (tried, port) in last.into_iter().chain(sequence).enumerate() {
            let is_claimed = tried < MAX_SKIPPED_CLAIMS && self.other_claimant(port).is_some();
            if !is_claimed && os::is_port_free(port) && self.claim_port(port, &[ANY])?.is_ok() {
                if reserved != Some(port) {
                    files::write(&self.dir.reservation(), port.to_string())?;
                }
                return Ok(port);
            }
        }
        Err(Error::limit("no port from 20000 to 29999 is free; give the task a port number"))
    }

    /// Gives the task a port that its own processes listen on.
    pub fn record_claim(&self, port: u16) -> Result<()> {
        if self.is_claimant_of(port) {
            return Ok(());
        }
        files::write(&self.dir.store().port_claim(port), self.dir.id())
    }

    pub fn is_claimant_of(&self, port: u16) -> bool {
        self.dir.store().port_claimant(port).as_ref() == Some(self.dir)
    }

    fn other_claimant(&self, port: u16) -> Option<TaskDir> {
        let claimant = self.dir.store().port_claimant(port);
        claimant
            .filter(|it| it != self.dir && (it.path().exists() || it.reserved_port() == Some(port)))
    }
}

impl Store {
    pub(super) fn release_port(&self, port: u16, dir: &TaskDir) {
        if self.port_claimant(port).as_ref() == Some(dir) {
            let _ = fs::remove_file(self.port_claim(port));
        }
    }

    fn port_claimant(&self, port: u16) -> Option<TaskDir> {
        self.task_dir(&files::read(&self.port_claim(port)).ok()??)
    }

    fn port_claim(&self, port: u16) -> PathBuf {
        self.root().join("ports").join(port.to_string())
    }
}

/// Whether the task is active, or a front end is about to start it.
///
/// The record decides, and not the keeper's lock, which outlasts the published end by a moment.
fn is_live(dir: &TaskDir) -> bool {
    let is_active = |record: Option<Record>| record.is_some_and(|it| it.state.is_active());
    if !dir.live_entry().exists() {
        return false;
    }
    if dir.read().map_or_else(|_| dir.has_keeper() != Ok(false), is_active) {
        return true;
    }
    let Ok(Some(lock)) = dir.try_lock() else { return true };
    lock.read_and_record_loss().is_ok_and(is_active)
}

/// Whether a claimant that does not listen yet may come to listen on one of `hosts`.
fn may_take(claimant: &TaskDir, port: u16, hosts: &[IpAddr]) -> bool {
    let record = claimant.read().ok().flatten();
    let Some(record) = record.filter(|it| it.state.is_active()) else { return true };
    let overlaps = |theirs: &IpAddr| {
        theirs.is_unspecified() || hosts.iter().any(|it| it.is_unspecified() || it == theirs)
    };
    let listens = record.ports.contains(&port) && !os::listeners_on(port).is_empty();
    !listens && record.spec().addresses_for(port).iter().any(overlaps)
}

/// Whether a claim is still in force. The claimant may have ended, or moved to another port.
fn is_claim_in_force(claimant: &TaskDir, port: u16) -> bool {
    let has_moved = || {
        let record = claimant.read().ok().flatten();
        record.is_some_and(|it| it.state.is_active() && it.port != Some(port))
            && claimant.try_lock().is_ok_and(|lock| lock.is_some())
    };
    is_live(claimant) && !has_moved()
}
