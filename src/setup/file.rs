//! Reads a client's file as plain text, and writes it back the way that it was saved.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use encoding_rs::UTF_8;
use tempfile::NamedTempFile;

use super::Scope;
use crate::{
    error::{Error, Result},
    os,
};

/// Claude Code keeps its history beside its servers, so that file can be large.
const MAX_BYTES: u64 = 64 * 1024 * 1024;

pub struct File {
    pub path: PathBuf,
    /// Without a BOM. Empty if there is no such file.
    pub text: String,
    /// The bytes that were on disk.
    saved: Vec<u8>,
    bom: Vec<u8>,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let saved = load(path)?;
        let (text, encoding, is_malformed) = UTF_8.decode(&saved);
        // Clients read only UTF-8, and any other bytes would not be written back as they were.
        if is_malformed || encoding != UTF_8 {
            return Err(refusal(path, "is not UTF-8; save it as UTF-8"));
        }
        let bom = saved[..saved.len() - text.len()].to_vec();
        Ok(Self { path: path.to_owned(), text: text.into_owned(), saved, bom })
    }

    /// Has the file written without its BOM. Says whether it had one.
    pub fn drop_bom(&mut self) -> bool {
        !std::mem::take(&mut self.bom).is_empty()
    }

    /// Writes the new content beside the file, or beside its target if it is a symlink.
    pub fn stage(&self, scope: Scope) -> Result<Staged> {
        let target = os::follow_symlinks(&self.path).target;
        let new = write_beside(&target, &[&self.bom, self.text.as_bytes()].concat(), scope)
            .map_err(|cause| unwritable(&target, &cause))?;
        if load(&self.path)? != self.saved {
            return Err(self.refuse("changed while it was being edited; run setup again"));
        }
        Ok(Staged { new, target })
    }

    pub fn refuse(&self, why: &str) -> Error {
        refusal(&self.path, why)
    }

    /// The refusal of a file that is not `format` from byte `offset` of its text.
    pub fn malformed(&self, format: &str, offset: usize, cause: &str) -> Error {
        let message = format!("this is not valid {format} ({cause}); correct it by hand");
        crate::error::error_at(&self.path, &self.text, offset, &message)
    }
}

fn refusal(path: &Path, why: &str) -> Error {
    Error::config(format!("{}: {why}", path.display()))
}

fn load(path: &Path) -> Result<Vec<u8>> {
    let unreadable =
        |cause| refusal(path, &format!("cannot be read: {cause}; check the path and permissions"));
    match fs::metadata(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(unreadable(cause)),
        Ok(meta) if !meta.is_file() => Err(refusal(path, "is not a regular file; move it away")),
        Ok(meta) if meta.len() > MAX_BYTES => {
            Err(refusal(path, "is larger than 64 MiB; edit it by hand"))
        }
        Ok(_) => fs::read(path).map_err(unreadable),
    }
}

/// A file's new content in a temporary file, which is deleted unless it is committed.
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

fn write_beside(target: &Path, content: &[u8], scope: Scope) -> io::Result<NamedTempFile> {
    let folder = target.parent().unwrap_or(target);
    fs::create_dir_all(folder)?;
    let old = fs::metadata(target).ok();
    // A new file of the user's is private, because clients later put credentials in it.
    let mut new = os::files::temp_file(folder, old.is_none() && scope == Scope::Project)?;
    new.write_all(content)?;
    if let Some(old) = old {
        os::files::copy_permissions(&old, new.as_file())?;
    }
    new.as_file().sync_all()?;
    Ok(new)
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    let mut error = Error::io(format_args!("write {}", path.display()), cause);
    if matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) {
        error.message.push_str("; make its folder writable, or add the entry by hand");
    }
    error
}
