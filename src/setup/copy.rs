//! A copy of the program in a lasting place, for when a package manager may delete the original.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{BaseDirs, NAME};
use crate::{
    error::{Error, Result},
    os::files,
};

pub struct ProgramCopy {
    source: PathBuf,
    pub path: PathBuf,
}

impl ProgramCopy {
    /// The copy that clients should run in place of `program`, if that is not in a lasting place.
    pub fn needed_for(program: &Path, base_dirs: &BaseDirs) -> Option<Self> {
        let data = base_dirs.folder("XDG_DATA_HOME", ".local/share");
        let path = data.join(NAME).join("bin").join(NAME);
        is_in_package_folder(program).then(|| Self { source: program.to_owned(), path })
    }

    pub fn is_current(&self) -> bool {
        files::is_executable(&self.path) && is_same_program(&self.source, &self.path)
    }

    /// Replaces an older copy in one step, since keepers and hooks may be running it.
    pub fn write(&self) -> Result<()> {
        let write = || -> io::Result<()> {
            let folder = self.path.parent().unwrap_or(&self.path);
            fs::create_dir_all(folder)?;
            let new = files::temp_file(folder, false)?;
            fs::copy(&self.source, new.path())?;
            new.as_file().sync_all()?;
            // Linux does not run a file that is open for writing, so it is closed first.
            Ok(new.into_temp_path().persist(&self.path)?)
        };
        write().map_err(|cause| {
            let mut error =
                Error::io(format_args!("copy {NAME} to {}", self.path.display()), &cause);
            error.message.push_str("; XDG_DATA_HOME can name another folder");
            error
        })
    }
}

/// Whether `program` is in a `node_modules` or a Python environment, as it is under npx and uvx.
/// Those go with a cache, a worktree or a version of Node.
fn is_in_package_folder(program: &Path) -> bool {
    let environment = program.parent().and_then(Path::parent);
    program.iter().any(|part| part == "node_modules")
        || environment.is_some_and(|folder| folder.join("pyvenv.cfg").is_file())
}

/// Whether two files have the same content.
pub fn is_same_program(a: &Path, b: &Path) -> bool {
    let size = |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
    size(a).is_some()
        && size(a) == size(b)
        && fs::read(a).is_ok_and(|a| fs::read(b).is_ok_and(|b| a == b))
}
