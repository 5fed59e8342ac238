//! What every operation works with: who calls, in which project, under what policy, and what the
//! project declares. It also finds the task that a name means, and waits on it.

mod call;
mod caller;
mod declarations;
mod definition;
mod job_name;
mod lookup;
mod named_urls;
mod owner;
mod policy;
mod run_end;
mod waiter;
mod workspace;

pub use call::Call;
pub use caller::{Caller, Inbox, InboxState, RemoteCaller};
pub use declarations::Declarations;
pub use definition::{Desired, entry_differs, is_done_once, is_stale, moved_dependency, staleness};
pub use job_name::generate_name;
pub use lookup::FoundTask;
pub use owner::{other_owner, require_same_definition};
pub use policy::Restrictions;
pub use run_end::RunEnd;
pub use waiter::RunWaiter;
pub use workspace::{Folders, Options, Workspace, canonical_directory};
