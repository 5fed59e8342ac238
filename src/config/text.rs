//! Reads a small text file, in UTF-8 or, if it has a BOM, in UTF-16.

use std::{
    borrow::Cow,
    io::{self, ErrorKind, Read},
    path::Path,
};

use crate::{
    error::{Error, Result, error_at},
    os::files,
};

const MAX_BYTES: u64 = 1024 * 1024;

/// The text of the file at `path`, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let refuse = |why: &str| Error::config(format!("{}: {why}", path.display()));
    let unreadable = |cause: io::Error| {
        refuse(&format!("cannot be read: {cause}; check the path and its permissions"))
    };
    let file = match files::open_without_waiting(path) {
        Ok(file) => file,
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(cause) => return Err(unreadable(cause)),
    };
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(refuse("is a folder, pipe or device; put a regular file there"));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_BYTES) as usize + 1);
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refuse("is larger than 1 MiB; move long commands and values into other files"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(error_at(path, &text, offset, "this is not UTF-8; save the file as UTF-8"));
    }
    Ok(Some(text.into_owned()))
}

/// `text` with `\n` line ends, inside multi-line values too.
pub fn with_unix_line_ends(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}
