//! `TASK_<NAME>_PORT` and `TASK_<NAME>_URL`: which tasks give them, and where a task names one.

use std::collections::{HashMap, HashSet};

use super::{task_file::TaskFile, template};
use crate::{
    error::{excerpt, nearest},
    task::{EnvValue, Name, Spec},
};

type EnvFile = Vec<(String, EnvValue)>;

/// A reference that would come out empty.
pub struct UnknownVariable {
    pub variable: String,
    pub message: String,
}

impl TaskFile {
    /// The tasks on `host` whose port every task there gets. Two whose names give one variable
    /// are both left out.
    pub fn tasks_with_port(&self, host: Option<&str>) -> Vec<&Name> {
        let there =
            self.tasks.iter().filter(|(_, it)| it.declares_port() && it.host.as_deref() == host);
        let mut counts = HashMap::<String, usize>::new();
        there.clone().for_each(|(name, _)| *counts.entry(name.as_variable()).or_default() += 1);
        there.map(|(name, _)| name).filter(|name| counts[&name.as_variable()] == 1).collect()
    }

    /// Those of [`TaskFile::tasks_with_port`] whose port `spec` or its `env_files` refer to.
    pub fn named_ports(&self, spec: &Spec, env_files: &[EnvFile]) -> Vec<Name> {
        let (commands, in_files) = (commands(spec), env_files.iter().flat_map(in_file));
        let texts = commands.iter().map(String::as_str).chain(templates(spec.env.values()));
        let named: HashSet<_> =
            texts.chain(in_files).flat_map(template::references).filter(is_task_variable).collect();
        if named.is_empty() {
            return Vec::new();
        }
        let tasks = self.tasks_with_port(spec.host.as_deref()).into_iter();
        tasks.filter(|name| named.contains(&*name.port_variable())).cloned().collect()
    }

    /// Refuses a reference, with no default, to a variable that the task `name` does not get.
    ///
    /// A name like `TASK_QUEUE_URL` may be the user's own, and is fine wherever that is set. A value
    /// that several tasks share need not make sense for each, so only its spelling counts.
    pub fn check_task_variables(
        &self,
        name: &Name,
        spec: &Spec,
        env_files: &[EnvFile],
    ) -> Result<(), UnknownVariable> {
        let commands = commands(spec);
        let is_set = |variable: &str| {
            spec.env.contains_key(variable)
                || env_files.iter().flatten().any(|(name, _)| name == variable)
                || commands.iter().any(|text| text.contains(&format!("{variable}=")))
                || std::env::var_os(variable).is_some()
        };
        let mut texts: Vec<_> = commands.iter().map(|text| (text.as_str(), false)).collect();
        for (key, value) in &spec.env {
            texts.extend(templates([value]).map(|text| (text, self.env.get(key) == Some(value))));
        }
        for (path, file) in spec.env_file.iter().zip(env_files) {
            let users = self.tasks.values().filter(|it| it.env_file.contains(path));
            let is_shared = users.take(2).count() > 1;
            texts.extend(in_file(file).map(|text| (text, is_shared)));
        }
        let (mut given, mut seen) = (None, HashSet::new());
        for (text, is_shared) in texts {
            for variable in template::required_references(text).filter(is_task_variable) {
                let given = given.get_or_insert_with(|| self.variables_for(spec));
                if !seen.insert((variable, is_shared))
                    || given.iter().any(|it| it == variable)
                    || is_set(variable)
                {
                    continue;
                }
                let mut names = self.tasks.keys();
                let giver = names
                    .find(|it| it.port_variable() == variable || it.url_variable() == variable);
                let cure = match giver {
                    Some(_) if is_shared => continue,
                    Some(giver) => self.how_to_get(variable, giver, spec),
                    None => self.how_to_spell(variable),
                };
                let message = format!("{name} uses {}, {cure}", excerpt(variable, 120));
                return Err(UnknownVariable { variable: variable.to_owned(), message });
            }
        }
        Ok(())
    }

    fn variables_for(&self, spec: &Spec) -> Vec<String> {
        let upstream = self.upstream(spec);
        let with_port = self.tasks_with_port(spec.host.as_deref()).into_iter().chain(&upstream);
        with_port.map(Name::port_variable).chain(upstream.iter().map(Name::url_variable)).collect()
    }

    fn how_to_get(&self, variable: &str, giver: &Name, spec: &Spec) -> String {
        let (theirs, port) = (&self.tasks[giver], giver.port_variable());
        if theirs.host != spec.host {
            format!("but {giver} runs on another host; give both the same host")
        } else if variable != port {
            format!(
                "which only the dependants of {giver} get; add it to depends_on, or give it a port \
                 and write http://localhost:${{{port}}}"
            )
        } else if theirs.declares_port() {
            format!("which both {giver} and another task would give; rename one")
        } else {
            format!("but {giver} has no port; give it one, or add it to depends_on")
        }
    }

    fn how_to_spell(&self, variable: &str) -> String {
        let of_task =
            if variable.ends_with("_URL") { Name::url_variable } else { Name::port_variable };
        let known: Vec<_> = self.tasks.keys().map(|name| of_task(name).to_lowercase()).collect();
        let nearest =
            nearest(variable, known.iter().map(String::as_str)).unwrap_or_default().to_uppercase();
        format!(
            "which no task gives; the nearest is {nearest}. If it is set elsewhere, give it a default"
        )
    }
}

/// The variables of other tasks that the values of `spec` and its `env_files` cannot do without.
pub fn required_task_variables<'a>(
    spec: &'a Spec,
    env_files: &'a [EnvFile],
) -> impl Iterator<Item = &'a str> {
    let texts = templates(spec.env.values()).chain(env_files.iter().flat_map(in_file));
    texts.flat_map(template::required_references).filter(is_task_variable)
}

pub fn is_task_variable(name: &&str) -> bool {
    name.strip_prefix("TASK_").is_some_and(|rest| rest.ends_with("_PORT") || rest.ends_with("_URL"))
}

/// The texts of `spec`, other than variables, in which a shell or a probe expands references.
fn commands(spec: &Spec) -> Vec<String> {
    let Spec {
        ready_command, health_command, stop_command, on_exit, ready_http, health_http, ..
    } = spec;
    let others = [ready_command, health_command, stop_command, on_exit, ready_http, health_http];
    others.into_iter().flatten().cloned().chain([spec.command.to_string()]).collect()
}

fn in_file(file: &EnvFile) -> impl Iterator<Item = &str> {
    templates(file.iter().map(|(_, value)| value))
}

pub(super) fn templates<'a>(
    values: impl IntoIterator<Item = &'a EnvValue>,
) -> impl Iterator<Item = &'a str> {
    values.into_iter().filter_map(|value| match value {
        EnvValue::Template { template } => Some(template.as_str()),
        EnvValue::Literal(_) => None,
    })
}
