//! Checks that the tasks of a file can be brought up in some order.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::groups::is_group;
use crate::{
    error::{excerpt, nearest},
    task::{Name, Spec},
};

type Tasks = IndexMap<Name, Spec>;

/// What is wrong with the dependency of `task` on `on`.
pub struct DependencyError<'a> {
    pub task: &'a Name,
    pub on: &'a Name,
    pub message: String,
}

pub fn check(tasks: &Tasks) -> Result<(), DependencyError<'_>> {
    let mut graph = Graph { names: tasks.keys().collect(), edges: Vec::new() };
    for (task, spec) in tasks {
        let edges = spec.depends_on.iter().map(|on| {
            resolve(tasks, task, spec, on).map_err(|message| DependencyError { task, on, message })
        });
        graph.edges.push(edges.collect::<Result<_, _>>()?);
    }
    graph.check_cycles()?;
    graph.check_variables()
}

/// The position of the dependency `on` in the file.
fn resolve(tasks: &Tasks, task: &Name, spec: &Spec, on: &Name) -> Result<usize, String> {
    let Some((index, _, dependency)) = tasks.get_full(on) else {
        let others = tasks.keys().filter(|name| *name != task).map(Name::as_str);
        let cure = match nearest(on.as_str(), others) {
            _ if on.as_str().contains(',') => "write several names as [\"a\", \"b\"]".to_owned(),
            Some(name) => format!("declare it, or name another: the nearest is {name:?}"),
            None => "declare it, or remove it here".to_owned(),
        };
        return Err(format!("\"{task}\" depends on the unknown task \"{on}\"; {cure}"));
    };
    if dependency.host != spec.host && !is_group(spec) && !is_group(dependency) {
        let place = |spec: &Spec| excerpt(spec.host.as_deref().unwrap_or("this machine"), 100);
        return Err(format!(
            "\"{task}\" runs on {} and cannot depend on \"{on}\", which runs on {}; \
             give both the same host",
            place(spec),
            place(dependency)
        ));
    }
    Ok(index)
}

/// Tasks by their position in the file.
struct Graph<'a> {
    names: Vec<&'a Name>,
    edges: Vec<Vec<usize>>,
}

impl<'a> Graph<'a> {
    fn check_cycles(&self) -> Result<(), DependencyError<'a>> {
        let mut checked = vec![false; self.edges.len()];
        (0..self.edges.len()).try_for_each(|task| self.visit(task, &mut Vec::new(), &mut checked))
    }

    /// The recursion is bounded by the limit on tasks in a file.
    fn visit(
        &self,
        task: usize,
        path: &mut Vec<usize>,
        checked: &mut [bool],
    ) -> Result<(), DependencyError<'a>> {
        if checked[task] {
            return Ok(());
        }
        if let Some(start) = path.iter().position(|&earlier| earlier == task) {
            path.push(task);
            return Err(self.cycle(&path[start..]));
        }
        path.push(task);
        for &on in &self.edges[task] {
            self.visit(on, path, checked)?;
        }
        path.pop();
        checked[task] = true;
        Ok(())
    }

    /// `path` ends with the task that it starts with.
    fn cycle(&self, path: &[usize]) -> DependencyError<'a> {
        let names: Vec<_> = path.iter().map(|&task| self.names[task].as_str()).collect();
        let names = excerpt(&names.join(" -> "), 500);
        let message = format!("the dependencies form a cycle: {names}; remove one of them");
        DependencyError { task: self.names[path[0]], on: self.names[path[1]], message }
    }

    /// No task may get the same `TASK_<NAME>_PORT` from two of its direct or indirect dependencies.
    fn check_variables(&self) -> Result<(), DependencyError<'a>> {
        let variables: Vec<_> = self.names.iter().map(|name| name.as_variable()).collect();
        if variables.iter().collect::<HashSet<_>>().len() == variables.len() {
            return Ok(());
        }
        // A clash below a task is also below its dependants, so checking the roots is enough.
        let needed: HashSet<_> = self.edges.iter().flatten().collect();
        for task in (0..self.edges.len()).filter(|task| !needed.contains(task)) {
            let mut owners = HashMap::new();
            let mut pending: Vec<_> = self.edges[task].iter().map(|&on| (on, on)).collect();
            while let Some((below, through)) = pending.pop() {
                match owners.insert(&variables[below], below) {
                    None => pending.extend(self.edges[below].iter().map(|&on| (on, through))),
                    Some(owner) if owner == below => {}
                    Some(owner) => {
                        let message = format!(
                            "\"{}\" would get TASK_{}_PORT from both \"{}\" and \"{}\"; rename one",
                            self.names[task],
                            variables[below],
                            self.names[owner.min(below)],
                            self.names[owner.max(below)],
                        );
                        return Err(DependencyError {
                            task: self.names[task],
                            on: self.names[through],
                            message,
                        });
                    }
                }
            }
        }
        Ok(())
    }
}
