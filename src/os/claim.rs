//! A keeper's claim to a task, which it lays on the project's folder itself.
//!
//! The state folder can be deleted, and a project can move to another path. The claim outlasts
//! both, and writes nothing: it is a lock on one byte of the open folder. The byte's offset is made
//! of the task's key and the keeper's pid, so that asking about the lock finds the keeper.

use std::{fs::File, io, path::Path};

use super::{files::FileId, identity::Process, marker::is_keeper, native::platform, raw};

/// Holds a keeper's key and project in its environment. Any user can lock a folder that it can read,
/// so a claim counts only if its process confirms it in this way.
pub const CLAIM_VARIABLE: &str = "TASKWARD_CLAIM";
/// No system has a pid above 2^22.
const PID_BITS: u32 = 23;
/// An offset has 63 bits.
const KEY_BITS: u32 = 62 - PID_BITS;

/// A hash of all that tells one task from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClaimKey(pub u64);

/// An open folder, in which a task may be claimed. Dropping it ends the claim.
pub struct Claim {
    folder: File,
    pub folder_id: FileId,
    key: ClaimKey,
}

impl ClaimKey {
    /// The value of [`CLAIM_VARIABLE`] for a keeper in `project`.
    pub fn to_variable(self, project: &Path) -> String {
        format!("{:016x} {}", self.0, project.display())
    }

    fn first_offset(self) -> u64 {
        (self.0 >> (u64::BITS - KEY_BITS)) << PID_BITS
    }
}

impl Claim {
    pub fn open(folder: &Path, key: ClaimKey) -> io::Result<Self> {
        // The final slash makes the system refuse anything but a folder.
        let folder = File::open(folder.join(""))?;
        Ok(Self { folder_id: FileId::of(&folder.metadata()?), folder, key })
    }

    /// Claims the task for this process. On a file system without locks this does nothing.
    pub fn take(&self) {
        let _ =
            raw::lock_byte(&self.folder, self.key.first_offset() + u64::from(std::process::id()));
    }

    /// Another keeper that claims the same task.
    pub fn rival(&self) -> Option<Process> {
        let first = self.key.first_offset();
        let offset = raw::locked_byte(&self.folder, first..first + (1 << PID_BITS))?;
        let rival = Process::of(offset.checked_sub(first)?.try_into().ok()?)?;
        let prefix = format!("{CLAIM_VARIABLE}={}", self.key.to_variable("".as_ref()));
        let environment = platform().environment(rival.pid);
        let project = environment.iter().find_map(|it| it.to_str()?.strip_prefix(&prefix))?;
        // Its path leads to this folder, or to nothing since the folder has moved.
        let is_here =
            Path::new(project).metadata().map_or(true, |it| FileId::of(&it) == self.folder_id);
        // The lock is asked about again, since the pid may have been reused before it was read.
        let still_holds = || raw::locked_byte(&self.folder, offset..offset + 1).is_some();
        (is_here && is_keeper(rival.pid) && still_holds()).then_some(rival)
    }
}
