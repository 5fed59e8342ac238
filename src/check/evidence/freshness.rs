//! Evidence that what was observed is not the edited app: a change that its process has not loaded.

use std::{fs, path::Path};

use super::{Context, Evidence, Source};
use crate::{
    api::Hint,
    check::{
        edits::{Edit, is_config},
        history::History,
        locate::Locator,
        servers::Server,
        settling::POLL,
        users::Users,
    },
    error::excerpt,
    task::Timestamp,
    watch::changed_at,
};

pub struct Freshness<'a> {
    pub users: &'a Users,
    pub history: &'a History,
    pub locator: &'a Locator,
    /// A request is enough to make it take up an edit.
    pub compiles_on_demand: bool,
    /// The task's servers that compile nothing on demand, if it has others that do.
    pub plain_servers: Vec<&'a Server>,
    /// When the youngest of its servers started.
    pub server_started_at: Option<Timestamp>,
    pub command_lines: &'a [String],
    /// Its entry or its env files are no longer what it was started with.
    pub is_stale: bool,
}

impl Source for Freshness<'_> {
    fn evidence(&self, context: &Context) -> Vec<Evidence> {
        let mut evidence = Vec::new();
        if !context.record.state.is_alive() {
            return evidence;
        }
        if self.is_stale {
            evidence.push(Evidence::Missing(
                "its definition or env file changed after it started".into(),
                Hint::NeedsRestart,
            ));
        }
        if context.edits.is_incomplete {
            evidence.push(Evidence::Missing(
                "the search for edits ran out of time".into(),
                Hint::CheckAgain,
            ));
        }
        evidence.extend(self.unloaded_config(context));
        evidence
            .extend(self.plain_servers.iter().find_map(|server| self.unloaded_by(context, server)));
        if !self.compiles_on_demand {
            evidence.extend(self.unloaded_source(context));
        }
        evidence
    }
}

impl Freshness<'_> {
    /// An env file, or the configuration of a program that is running. Most are in `.gitignore`, and
    /// so are not among the edits.
    fn unloaded_config(&self, context: &Context) -> Option<Evidence> {
        let timeline = &context.diagnosis.timeline;
        // A bundler's rebuild does not read them again. These tools do, and say so.
        let rereads = self.compiles_on_demand || context.diagnosis.polls;
        let restarted_at = self.server_started_at.filter(|_| !rereads);
        let loaded_at = restarted_at
            .or(timeline.began.max(timeline.ended))
            .max(Some(context.record.started_at));
        let is_read = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            match name.split_once(".config.") {
                Some((tool, _)) => self
                    .command_lines
                    .iter()
                    .any(|line| line.split([' ', '/']).any(|word| word == tool)),
                None => [".env", ".env.local", ".env.development", ".env.development.local"]
                    .contains(&&*name),
            }
        };
        let entries = self
            .locator
            .directories
            .iter()
            .flat_map(|directory| fs::read_dir(directory).into_iter().flatten().flatten());
        let mut files =
            entries.map(|entry| entry.path()).filter(|path| is_config(path) && is_read(path));
        // The keeper reads a task's own env files, and tells a change of their content from a mere save.
        let path = files.find(|path| {
            changed_at(path) > loaded_at && !context.record.spec().env_file.contains(path)
        })?;
        let at = changed_at(&path)?;
        Some(Evidence::UnclaimedEdit(
            at,
            self.not_reloaded(&Edit { path, at, is_deletion: false }).into(),
        ))
    }

    /// In a task of several servers, the markers of one say nothing of another.
    fn unloaded_by(&self, context: &Context, server: &Server) -> Option<Evidence> {
        let started_at = server.started_at?;
        let is_its = |path: &Path| path.starts_with(&server.directory);
        let edits = context.edits.of_source(&context.record.project);
        // A process's start is known only to a tick of the system's clock.
        let mut later =
            edits.filter(|edit| edit.at > started_at.plus(std::time::Duration::from_millis(20)));
        let is_used = |edit: &&Edit| {
            self.users.with_indirect(&edit.path, |_| false).iter().skip(1).any(|path| is_its(path))
        };
        later.find(is_used).map(|edit| self.not_reloaded(edit))
    }

    fn unloaded_source(&self, context: &Context) -> Option<Evidence> {
        let Context { record, diagnosis, edits, .. } = context;
        let built_at = built_at(context);
        let reloads = diagnosis.rebuilds || !record.spec().watch.is_empty();
        // A polling watcher does not see what happens before its first look at a file.
        let is_in_blind_spot = |edit: &Edit| {
            diagnosis.polls
                && Some(edit.at) > diagnosis.timeline.caught_up_to()
                && edit.at < built_at.plus(POLL)
        };
        let is_used = |edit: &Edit| {
            self.users.of(&edit.path).any(|user| edit.is_deletion || edits.is_in_own_language(user))
        };
        let is_undone = |edit: &Edit| {
            Some(built_at) < self.history.last_ok_ended && self.history.is_as_at_last_ok(&edit.path)
        };
        let is_unloaded =
            |edit: &&Edit| (edit.at > built_at || is_in_blind_spot(edit)) && !is_undone(edit);
        // A file that no other names is either a program's entry, which its watcher knows, or unused.
        let matters = |edit: &&Edit| {
            is_used(edit)
                || (!edit.is_deletion
                    && (!reloads || (is_in_blind_spot(edit) && self.is_entry(edit))))
        };
        // A builder may serve what it made of a template long after that is gone.
        let cwd = &record.spec().cwd;
        let deleted =
            edits.files.iter().filter(|it| reloads && it.is_deletion && it.path.starts_with(cwd));
        let mut unloaded = edits.of_source(cwd).chain(deleted).filter(is_unloaded).peekable();
        let newest = *unloaded.peek()?;
        let evidence = match unloaded.find(matters) {
            // No other task's build can have taken this one up.
            Some(edit) if self.is_run_by_name(edit) => return Some(self.not_reloaded(edit)),
            Some(edit) => self.not_reloaded(edit),
            None => Evidence::Advice(Hint::NoRebuild {
                file: excerpt(&self.locator.shown(&newest.path), 50),
            }),
        };
        Some(Evidence::UnclaimedEdit(newest.at, evidence.into()))
    }

    /// Whether the task's command names the edited file, or one that uses it.
    fn is_run_by_name(&self, edit: &Edit) -> bool {
        let words: Vec<_> = self.command_lines.iter().flat_map(|line| line.split(' ')).collect();
        let is_named = |path: &&Path| {
            words
                .iter()
                .any(|word| word.contains('.') && path.ends_with(word.trim_start_matches("./")))
        };
        self.users.with_indirect(&edit.path, |_| false).iter().any(is_named)
    }

    fn is_entry(&self, edit: &Edit) -> bool {
        let stem = edit.path.file_stem().unwrap_or_default().to_string_lossy();
        ["app", "main", "wsgi", "settings", "urls"].contains(&&*stem)
            || self.command_lines.iter().any(|line| line.contains(&*stem))
    }

    fn not_reloaded(&self, edit: &Edit) -> Evidence {
        let (file, change) = (
            excerpt(&self.locator.shown(&edit.path), 50),
            if edit.is_deletion { "was deleted" } else { "changed" },
        );
        Evidence::Missing(format!("{file} {change}, and no reload was seen"), Hint::MayRunOldCode)
    }
}

/// When the task last started or built.
pub fn built_at(context: &Context) -> Timestamp {
    let timeline = &context.diagnosis.timeline;
    let marked = timeline.began.max(timeline.ended);
    // Where a server answers, an error that it logs is no sign of a build.
    marked
        .max(timeline.last_problem.filter(|_| !context.has_answered))
        .unwrap_or(context.record.started_at)
}
