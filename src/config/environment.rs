//! Applies a task's declared variables on top of the ones that it inherits.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
};

use indexmap::IndexMap;

use super::{
    task_variables::{is_task_variable, templates},
    template,
};
use crate::{
    error::{Error, Result, excerpt},
    task::{EnvValue, Name, Port, PortChoice, Spec},
};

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

/// The port that the task `name` asks for, if it were started by this process now.
pub fn wanted_port(
    name: &Name,
    spec: &Spec,
    env_files: &[Vec<(String, EnvValue)>],
) -> Result<Option<Port>> {
    let Some(template) = &spec.port_template else { return Ok(spec.port) };
    let mut env = inherited();
    apply_env(&mut env, env_files);
    apply_env(&mut env, &[spec.env.clone().into_iter().collect()]);
    let text = template::expand_os(template, &|name| env.get(OsStr::new(name)).cloned());
    let port = text.to_str().and_then(|text| text.parse::<PortChoice>().ok()?.port());
    // The value stays out of the message, as that of any variable does.
    port.map(Some).ok_or_else(|| {
        Error::config(format!(
            "the port of {name}, {:?}, does not come to a number from 1 to 65535 or \"auto\"; set \
             the variable to one, or give a default, as in \"${{WEB_PORT:-3000}}\"",
            excerpt(template, 80)
        ))
    })
}

/// The variables that `values` name in a `${VAR:?message}`.
pub fn demanded_variables<'a>(
    values: impl Iterator<Item = &'a EnvValue>,
) -> impl Iterator<Item = &'a str> {
    templates(values).flat_map(template::demands).map(|(variable, _)| variable)
}

/// Refuses a start in which a `${VAR:?message}` would find no value.
///
/// The task is taken to inherit this process's variables, and those in `known_to_be_set`.
pub fn check_demands(
    name: &Name,
    spec: &Spec,
    env_files: &[Vec<(String, EnvValue)>],
    known_to_be_set: &[&str],
) -> Result<()> {
    let own: Vec<_> = spec.env.clone().into_iter().collect();
    let mut env = None;
    let layers: Vec<_> = env_files.iter().chain([&own]).collect();
    for (index, layer) in layers.iter().enumerate() {
        for (key, value) in *layer {
            let EnvValue::Template { template } = value else { continue };
            for (variable, demand) in template::demands(template) {
                // A value that names its own variable sees only the layers before it.
                let seen = &layers[..index + usize::from(variable != key)];
                let mut definitions = seen.iter().copied().flatten();
                let is_empty = match definitions.rfind(|(name, _)| name == variable) {
                    Some((_, value)) => Some(template::source(value).is_empty()),
                    None if is_given_by_taskward(variable, spec) => Some(false),
                    None if known_to_be_set.contains(&variable) => Some(false),
                    None => {
                        let env = env.get_or_insert_with(inherited);
                        env.get(OsStr::new(variable)).map(|value| value.is_empty())
                    }
                };
                if is_empty.is_none_or(|is_empty| is_empty && !demand.allows_empty) {
                    let why = match excerpt(demand.message, 200) {
                        message if message.is_empty() => message,
                        message => format!(" ({message})"),
                    };
                    return Err(Error::config(format!(
                        "{name} needs the variable {}{why}; set it in your shell, in env or in an \
                         env_file",
                        excerpt(variable, 120)
                    )));
                }
            }
        }
    }
    Ok(())
}

/// The variables of other tasks have a check of their own.
fn is_given_by_taskward(variable: &str, spec: &Spec) -> bool {
    variable == "PWD" || (variable == "PORT" && spec.declares_port()) || is_task_variable(&variable)
}

fn inherited() -> BTreeMap<OsString, OsString> {
    let mut env: BTreeMap<_, _> = std::env::vars_os().collect();
    if env.contains_key(OsStr::new(crate::os::MARKER_VARIABLE)) {
        // It is the port of the task that this process is part of.
        env.remove(OsStr::new("PORT"));
    }
    env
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
