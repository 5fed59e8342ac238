//! Reads a client's file as plain text, and writes it back the way that it was saved.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::Scope;
use crate::error::{Error, Result};

/// Claude Code keeps its history beside its servers, so that file can be large.
const MAX_BYTES: u64 = 64 * 1024 * 1024;
const BOM: &str = "\u{feff}";

pub struct File {
    pub path: PathBuf,
    /// With no BOM. Empty if there is no such file.
    pub text: String,
    /// As it was on disk.
    saved: String,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = Self { path: path.to_owned(), text: String::new(), saved: String::new() };
        file.saved = file.load()?;
        file.text = file.saved.trim_start_matches(BOM).to_owned();
        Ok(file)
    }

    /// Writes the new content beside the file, or beside its target if it is a symlink.
    pub fn stage(&self, scope: Scope) -> Result<Staged> {
        let target = follow_links(&self.path);
        let bom = if self.saved.starts_with(BOM) { BOM } else { "" };
        let new = write_beside(&target, &[bom, &self.text].concat(), scope)
            .map_err(|cause| unwritable(&target, &cause))?;
        if self.load()? != self.saved {
            return Err(self.refuse("changed while it was being edited; run setup again"));
        }
        Ok(Staged { new, target })
    }

    pub fn refuse(&self, why: &str) -> Error {
        Error::config(format!("{}: {why}", self.path.display()))
    }

    /// The refusal of a file that is not `format` from byte `offset` of its text.
    pub fn malformed(&self, format: &str, offset: usize, cause: &str) -> Error {
        let message = format!("this is not valid {format} ({cause}); correct it by hand");
        crate::config::error_at(&self.path, &self.text, offset, &message)
    }

    fn load(&self) -> Result<String> {
        let unreadable = |cause: io::Error| match cause.kind() {
            ErrorKind::InvalidData => self.refuse("is not UTF-8; save it as UTF-8"),
            _ => self.refuse(&format!("cannot be read: {cause}; check the path and permissions")),
        };
        match fs::metadata(&self.path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
            Err(cause) => Err(unreadable(cause)),
            Ok(meta) if !meta.is_file() => Err(self.refuse("is not a regular file; move it away")),
            Ok(meta) if meta.len() > MAX_BYTES => {
                Err(self.refuse("is larger than 64 MiB; edit it by hand"))
            }
            Ok(_) => fs::read_to_string(&self.path).map_err(unreadable),
        }
    }
}

/// A file's new content, which vanishes if it is dropped.
pub struct Staged {
    new: NamedTempFile,
    target: PathBuf,
}

impl Staged {
    pub fn commit(self) -> Result<()> {
        let Self { new, target } = self;
        new.persist(&target).map(drop).map_err(|failure| unwritable(&target, &failure.error))
    }
}

fn write_beside(target: &Path, content: &str, scope: Scope) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let old = fs::metadata(target).ok();
    // Clients go on to put credentials in the user's files.
    let mode = if old.is_none() && scope == Scope::Project { 0o666 } else { 0o600 };
    let mut new =
        tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
    new.write_all(content.as_bytes())?;
    if let Some(old) = old {
        // Only root can give a file away, and only under sudo is that needed.
        let _ = fchown(new.as_file(), Some(old.uid()), Some(old.gid()));
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    Ok(new)
}

/// Unlike `canonicalize`, this also follows a link whose target is yet to be created.
fn follow_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), next);
    chain.take(MAX_LINKS).last().unwrap_or_default()
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let mut error = Error::io(format_args!("write {}", path.display()), cause);
    if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) {
        error.message.push_str("; make its folder writable, or add the entry by hand");
    }
    error
}
