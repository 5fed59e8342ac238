//! One project's folder.
//!
//! ```text
//! tasks/            a slot for each name that was started
//! away/SLOT         tasks that were started from here into other projects
//! events, marks/    what happened, and how far each reader has read (journal.rs)
//! good-ID           the last valid text of a task file
//! up                someone brought the project up
//! ```

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Slot, Store, files};
use crate::{error::Result, task::Name};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    store: Store,
    id: String,
}

impl Project {
    pub(super) fn new(store: Store, id: String) -> Self {
        Self { store, id }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether a task was ever started in or from the project.
    pub fn exists(&self) -> bool {
        self.dir().exists()
    }

    pub fn slot(&self, name: &Name) -> Slot {
        Slot::new(self.clone(), files::id(name.as_str(), name.as_str().as_bytes()))
    }

    pub fn slots(&self) -> Result<Vec<Slot>> {
        let ids = files::names(&self.tasks_dir())?;
        Ok(ids.into_iter().map(|id| Slot::new(self.clone(), id)).collect())
    }

    /// The slots that have a keeper or have lost one, without a look at the ended ones.
    pub fn live_slots(&self) -> Result<Vec<Slot>> {
        let mut slots = self.store.live_slots()?;
        slots.retain(|slot| slot.project() == self);
        Ok(slots)
    }

    /// A killed keeper tells nobody, so someone has to notice. Gives the number of live tasks in
    /// all projects, on which the cost depends.
    pub fn record_losses(&self) -> usize {
        let all = self.store.live_slots().unwrap_or_default();
        let slots = all.iter().filter(|slot| slot.project() == self).cloned();
        for slot in slots.chain(self.away_slots().unwrap_or_default()) {
            if slot.may_be_lost()
                && let Ok(Some(turn)) = slot.try_turn()
            {
                let _ = turn.settle();
            }
        }
        all.len()
    }

    pub fn away_slots(&self) -> Result<Vec<Slot>> {
        let ids = files::names(&self.dir().join("away"))?;
        Ok(ids.iter().filter_map(|id| self.store.slot(id)).collect())
    }

    pub fn note_away(&self, slot: &Slot) -> Result<()> {
        files::touch(&self.away_entry(slot))
    }

    pub(super) fn forget_away(&self, slot: &Slot) {
        let _ = fs::remove_file(self.away_entry(slot));
    }

    /// The text that the task file at `path` had when it was last valid.
    pub fn last_good(&self, path: &Path) -> Option<String> {
        files::read(&self.last_good_copy(path)).ok()?
    }

    pub fn set_last_good(&self, path: &Path, text: &str) -> Result<()> {
        if self.last_good(path).as_deref() == Some(text) {
            return Ok(());
        }
        self.store.create()?;
        files::write(&self.last_good_copy(path), text)
    }

    pub fn is_up(&self) -> bool {
        self.dir().join("up").exists()
    }

    pub fn mark_up(&self) -> Result<()> {
        self.store.create()?;
        files::touch(&self.dir().join("up"))
    }

    pub fn mark_down(&self) {
        let _ = fs::remove_file(self.dir().join("up"));
    }

    pub(super) fn id(&self) -> &str {
        &self.id
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.store.root.join("projects").join(&self.id)
    }

    pub(super) fn tasks_dir(&self) -> PathBuf {
        self.dir().join("tasks")
    }

    fn away_entry(&self, slot: &Slot) -> PathBuf {
        self.dir().join("away").join(slot.id())
    }

    fn last_good_copy(&self, path: &Path) -> PathBuf {
        self.dir().join(files::id("good", path.as_os_str().as_encoded_bytes()))
    }
}
