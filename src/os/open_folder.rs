//! A folder that is held open, so that the system need not walk its path again for each file below.

use std::{fs::File, io, os::fd::OwnedFd, path::Path};

use rustix::fs::{Mode, OFlags, openat};

use super::files::FileVersion;

pub struct OpenFolder(OwnedFd);

impl OpenFolder {
    pub fn at(path: &Path) -> io::Result<Self> {
        File::open(path).map(|folder| Self(folder.into()))
    }

    pub fn open(&self, relative: &Path) -> io::Result<File> {
        Ok(openat(&self.0, relative, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub fn version_of(&self, relative: &Path) -> Option<FileVersion> {
        FileVersion::below(&self.0, relative)
    }
}
