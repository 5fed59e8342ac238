//! Applies a task's declared variables on top of the ones that it inherits.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

use indexmap::IndexMap;

use super::template;
use crate::task::EnvValue;

/// No system starts a program with this much, so expansion can stop here: the start fails anyway.
const MAX_TOTAL_BYTES: usize = 16 * 1024 * 1024;

/// Applies `layers` to `env`, in order. A template sees earlier layers and the other variables of
/// its own; a reference to itself, or within a cycle, sees the value from before the layer.
pub fn apply_env(env: &mut BTreeMap<OsString, OsString>, layers: &[Vec<(String, EnvValue)>]) {
    for layer in layers {
        let layer: IndexMap<_, _> = layer.iter().map(|(name, value)| (&**name, value)).collect();
        let edges: Vec<Vec<_>> = layer
            .values()
            .map(|value| match value {
                EnvValue::Literal(_) => Vec::new(),
                EnvValue::Template { template } => template::references(template),
            })
            .map(|names| names.into_iter().filter_map(|name| layer.get_index_of(name)).collect())
            .collect();
        let mut total_bytes = 0;
        for group in groups_in_order(&edges) {
            let lookup = |name: &str| env.get(OsStr::new(name)).cloned();
            let mut expanded = Vec::new();
            for (name, value) in group.into_iter().filter_map(|index| layer.get_index(index)) {
                let value = match value {
                    EnvValue::Template { template } if total_bytes <= MAX_TOTAL_BYTES => {
                        template::expand_os(template, &lookup)
                    }
                    _ => template::source(value).into(),
                };
                total_bytes += value.len();
                expanded.push((OsString::from(name), value));
            }
            env.extend(expanded);
        }
    }
}

/// The strongly connected components of a graph, each after all that it points to.
/// This is the path-based algorithm, with its own stack since a chain can be as long as a file.
fn groups_in_order(edges: &[Vec<usize>]) -> Vec<Vec<usize>> {
    #[derive(Clone, Copy)]
    enum Mark {
        Unseen,
        OpenAt(usize),
        Grouped,
    }
    enum Step {
        Enter(usize),
        Leave { position: usize },
    }

    let mut marks = vec![Mark::Unseen; edges.len()];
    let mut steps: Vec<_> = (0..edges.len()).map(Step::Enter).collect();
    let (mut open, mut group_starts, mut groups) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(step) = steps.pop() {
        match step {
            Step::Enter(node) => match marks[node] {
                Mark::Unseen => {
                    let position = open.len();
                    marks[node] = Mark::OpenAt(position);
                    open.push(node);
                    group_starts.push(position);
                    steps.push(Step::Leave { position });
                    steps.extend(edges[node].iter().copied().map(Step::Enter));
                }
                Mark::OpenAt(position) => {
                    while group_starts.pop_if(|start| *start > position).is_some() {}
                }
                Mark::Grouped => {}
            },
            Step::Leave { position } => {
                if group_starts.pop_if(|start| *start == position).is_some() {
                    let group = open.split_off(position);
                    group.iter().for_each(|&node| marks[node] = Mark::Grouped);
                    groups.push(group);
                }
            }
        }
    }
    groups
}
