//! The `[queues]` of the user's `config.toml`.

use serde_json::{Value, json};

use super::{
    document::{Node, Parsed},
    keys::{Keys, Setting},
    values::Pattern,
};
use crate::task::{Kind, Name, Spec, compile_pattern};

/// In the order of the file.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Queues(Vec<(Name, Queue)>);

#[derive(Debug, Clone, PartialEq)]
struct Queue {
    slots: u32,
    /// Valid regular expressions.
    patterns: Vec<String>,
}

impl Queues {
    /// The queue of a job and its number of slots: the one that it names, or else the first with a
    /// match in its command.
    pub fn of(&self, spec: &Spec) -> Option<(Name, usize)> {
        if spec.kind != Kind::Job {
            return None;
        }
        let matches = |pattern: &String| {
            compile_pattern("match", pattern).is_ok_and(|it| it.is_match(&spec.command.to_string()))
        };
        let listed = self.0.iter().find(|(name, queue)| match &spec.queue {
            Some(named) => name == named,
            None => queue.patterns.iter().any(matches),
        });
        match listed {
            Some((name, queue)) => Some((name.clone(), queue.slots as usize)),
            None => Some((spec.queue.clone()?, 1)),
        }
    }
}

#[rustfmt::skip]
fn keys() -> Keys<Queue> {
    Keys::<Queue>::new()
        .key("slots", "How many of its jobs may run at once. Default: 1.",
            |queue, slots| queue.slots = slots)
        .key("match", "Regular expressions. A job whose command contains a match joins the queue.",
            |queue, all: Vec<Pattern>| queue.patterns = all.into_iter().filter_map(|it| it.0).collect())
}

impl Setting for Queues {
    fn read(node: Node) -> Parsed<Self> {
        let named = |entry: Node| {
            let name =
                entry.key.parse::<Name>().map_err(|error| entry.key_error(&error.message))?;
            match keys().read(entry, Queue { slots: 1, patterns: Vec::new() })? {
                Queue { slots: 0, .. } => {
                    Err(entry.key_error("with 0 slots no job could run; give 1 or more"))
                }
                queue => Ok((name, queue)),
            }
        };
        node.entries()?.into_iter().map(named).collect::<Parsed<_>>().map(Self)
    }

    fn schema() -> Value {
        json!({ "type": "object", "additionalProperties": keys().schema() })
    }
}
