//! The files that people write: a project's `tasks.toml`, its env files and the user's settings.
//!
//! This module turns text into validated definitions. It starts nothing and keeps no state.

mod dependencies;
mod document;
mod draft;
mod env_file;
mod environment;
mod groups;
mod home;
mod keys;
mod oauth;
mod queues;
mod settings;
mod task_file;
mod task_keys;
mod task_variables;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod validate;
mod values;

pub use draft::{Draft, draft};
pub use env_file::{read_env_file, read_env_pipe};
pub use environment::{apply_env, check_demands, demanded_variables, wanted_port};
pub use home::expand_tilde;
pub use oauth::{OAuth, Subject, secure_url};
pub use queues::Queues;
pub use settings::{Host, Limits, Settings};
pub use task_file::{TASK_FILE, TaskFile, json_schema};
pub use task_variables::{is_task_variable, required_task_variables};
pub use template::expand;
pub use validate::{Validated, validate};
pub use values::{check_probe_url, parse_size};
