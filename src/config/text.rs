//! Reads a small text file, in UTF-8 or, if it has a BOM, in UTF-16.

use std::{
    borrow::Cow,
    fs,
    io::{self, ErrorKind, Read},
    path::Path,
    time::Duration,
};

use crate::{
    error::{Error, Result, error_at},
    os::files,
};

const MAX_BYTES: u64 = 1024 * 1024;
/// Without room from the start, a file is read in many tiny steps.
const USUAL_BYTES: usize = 8192;
const PIPE_POLL: Duration = Duration::from_millis(2);

/// The text of the file at `path`, or `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    // This comes before the open, which would wake the writer of a pipe.
    let is_missing =
        |cause: &io::Error| matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory);
    let opened = match fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => {
            return Err(refusal(path, "is a folder, pipe or device; put a regular file there"));
        }
        found => found.and_then(|_| files::open_without_waiting(path)),
    };
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    match opened.and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(_) => decode(&bytes, path).map(Some),
        Err(cause) if is_missing(&cause) => Ok(None),
        Err(cause) => Err(unreadable(path, &cause)),
    }
}

/// What the next writer of the named pipe at `path` writes. Waits for one without limit.
pub async fn read_pipe(path: &Path) -> Result<String> {
    let pipe = files::open_without_waiting(path).map_err(|cause| unreadable(path, &cause))?;
    let (mut pipe, mut bytes) = (pipe.take(MAX_BYTES + 1), Vec::new());
    loop {
        match pipe.read_to_end(&mut bytes) {
            // A pipe that has no writer yet also reads as ended.
            Ok(_) if !bytes.is_empty() => return decode(&bytes, path),
            Err(cause) if cause.kind() != ErrorKind::WouldBlock => {
                return Err(unreadable(path, &cause));
            }
            _ => tokio::time::sleep(PIPE_POLL).await,
        }
    }
}

fn decode(bytes: &[u8], path: &Path) -> Result<String> {
    if bytes.len() as u64 > MAX_BYTES {
        let why = "is larger than 1 MiB; move long commands and values into other files";
        return Err(refusal(path, why));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(error_at(path, &text, offset, "this is not UTF-8; save the file as UTF-8"));
    }
    Ok(text.into_owned())
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    refusal(path, &format!("cannot be read: {cause}; check the path and its permissions"))
}

fn refusal(path: &Path, why: &str) -> Error {
    Error::config(format!("{}: {why}", path.display()))
}

/// `text` with `\n` line ends, inside multi-line values too.
pub fn with_unix_line_ends(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}
