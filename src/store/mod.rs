//! The state folder: all that front ends and keepers know of each other.
//!
//! ```text
//! format                    the version of everything below
//! checkout-id               how other hosts tell this machine's checkouts from others
//! log-root                  where the logs are
//! guard/ID                  the projects that a conversation has edited (the module `guard`)
//! live/TASK, ports/N        what is running and which ports are given out (admission.rs)
//! moved/ID                  the former path of a project that was moved (moved.rs)
//! once/TASK                 the jobs that need not run again (once.rs)
//! queues/                   the jobs that hold or wait for a slot (queue.rs)
//! projects/ID/              events, marks, and the last good task file (project.rs)
//! projects/ID/tasks/ID/     one task's status, locks and socket (task_dir.rs)
//! shell-paths/ID            the PATH that the user's shell last gave in some folder
//! proxy/                    the proxy, and the labels of named URLs (proxy.rs)
//! ```
//!
//! Reading creates nothing, so it works where the folder cannot be written.

mod admission;
mod checkout;
pub mod files;
mod journal;
mod labels;
mod later_version;
mod listeners;
mod lock;
mod marks;
mod moved;
mod once;
mod processes;
mod project;
mod prompt;
mod proxy;
mod prune;
mod queue;
mod record;
mod record_cache;
mod root;
mod task_dir;
mod task_lock;

pub use admission::{Admission, PortRefusal};
pub use checkout::Checkout;
pub use journal::{AfterEnd, Event, EventKind, Position};
pub use labels::Labels;
pub use listeners::{KnownServers, Listeners};
pub use lock::Lock;
pub use marks::Mark;
pub use processes::LostRun;
pub use project::{Project, project_on_host};
pub use prompt::{Prompt, QUIET_AFTER_PROMPT};
pub use proxy::{ProxyDir, ProxyRecord};
pub use prune::Retention;
pub use queue::{HeldPlace, Place, Queue, QueuedJob};
pub use record::{Definition, EndedRun, Origin, PendingRestart, Record, Wake};
pub use record_cache::{RecordCache, RecordReader};
pub use root::Store;
pub use task_dir::TaskDir;
pub use task_lock::TaskLock;
