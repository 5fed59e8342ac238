//! Projects that were moved under their tasks, with a symbolic link left in their place.
//!
//! A project's state is filed under its path. As long as the former path still leads to the
//! project, it goes on being that project's name, so that callers find the tasks that it had.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use super::{Record, Store, files};

impl Store {
    /// The path under which the state of the project at the canonical `root` is filed, if another.
    pub fn former_path(&self, root: &Path) -> Option<PathBuf> {
        if self.project(root).has_active_task() {
            return None;
        }
        let live = self.active_task_dirs().ok()?;
        let mut seen = BTreeSet::new();
        let one_of_each = live.iter().filter(|dir| seen.insert(dir.project().id()));
        let mut records = one_of_each.filter_map(|dir| dir.read_as_written().ok()?);
        let of_live_task = records.find(|it| moved_to(it).is_some_and(|it| it == root));
        of_live_task.map(|record| record.project).or_else(|| {
            let noted = PathBuf::from(files::read(&self.move_note(root)).ok()??);
            let still_leads_here = noted.canonicalize().is_ok_and(|path| path == root);
            (still_leads_here && self.project(&noted).exists()).then_some(noted)
        })
    }

    /// Keeps a moved project's ended task within reach. Its keeper calls this as it leaves.
    pub fn note_move(&self, record: &Record) {
        if let Some(root) = moved_to(record) {
            let _ =
                files::write(&self.move_note(&root), record.project.as_os_str().as_encoded_bytes());
        }
    }

    fn move_note(&self, root: &Path) -> PathBuf {
        self.root().join("moved").join(self.project(root).id())
    }
}

/// Where the very folder in which the task was started is now, if its path has become a link.
fn moved_to(record: &Record) -> Option<PathBuf> {
    let root = record.project.canonicalize().ok()?;
    (root != record.project && !record.is_project_gone()).then_some(root)
}
