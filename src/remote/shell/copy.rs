//! This machine's copy of a job's output, which is an ordinary log and is read as one.
//!
//! Only what is new crosses the connection. The copy is a cache: if it is deleted, the next call
//! makes another, and only the cursors into the old one are lost.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    host::Shell,
    job::{Job, Key, Run},
};
use crate::{
    api::relay::{Address, encode},
    context::Call,
    error::Result,
    logs::{Log, Stream, Writer},
    os,
    remote::{hosts::Host, session::SessionError},
    store::{Lock, Record, files},
};

/// The offset of a stream's first byte, as in `jobs.sh`.
const ORIGIN: u64 = 1_000_000_000_000_000;
const PROGRESS: &str = "progress.json";

#[derive(Serialize, Deserialize)]
struct Progress {
    log_id: u32,
    runs: Vec<Copied>,
}

/// How much of one run is in the copy. Arrays have stdout first.
#[derive(Serialize, Deserialize)]
struct Copied {
    request: String,
    start: u64,
    end: u64,
    offsets: [u64; 2],
    mid_line: [bool; 2],
    is_whole: bool,
}

/// What one stream has that is new.
#[derive(Default)]
struct Piece {
    offset: u64,
    bytes: Vec<u8>,
}

/// Brings the copy up to date, and gives the job's record with it as its log.
pub async fn update(
    call: &Call,
    host: &Host,
    shell: &mut Shell<'_>,
    job: &Job,
) -> Result<Record, SessionError> {
    let dir = folder(call, host, job.address())?;
    let _lock = Lock::take(&dir.join("turn")).await?;
    let stored = files::read(&dir.join(PROGRESS))?.and_then(|it| serde_json::from_str(&it).ok());
    let mut progress: Progress =
        stored.unwrap_or_else(|| Progress { log_id: os::random() as u32, runs: Vec::new() });
    let (log, limit) = (Log { dir, id: progress.log_id }, call.policy()?.limits.log_limit);
    let last = progress.runs.last().map(|copied| &copied.request);
    let done = job.runs().position(|run| Some(&run.meta.request) == last).unwrap_or(0);
    for run in job.runs().skip(done) {
        if !progress.runs.iter().any(|copied| copied.request == run.meta.request) {
            let end = progress.runs.last().map_or(0, |copied| copied.end);
            progress.runs.drain(..progress.runs.len().saturating_sub(2));
            progress.runs.push(Copied::new(run, end));
        }
        let is_due = |it: &&mut Copied| it.request == run.meta.request && !it.is_whole;
        let Some(copied) = progress.runs.last_mut().filter(is_due) else { continue };
        let [out, err] = copied.offsets;
        copied.extend(
            &log,
            limit,
            shell.call(&format!("output '{}' {out} {err}", run.folder)).await?,
        );
        // What outlives a lost run may still be writing.
        copied.is_whole = run.ended_at.is_some();
        files::write(&log.dir.join(PROGRESS), encode(&progress).to_string())?;
    }
    let span = |run: &Run| {
        let copied = progress.runs.iter().find(|copied| copied.request == run.meta.request);
        copied.map_or((0, 0), |copied| (copied.start, copied.end))
    };
    Ok(job.record(call, log, span))
}

pub fn remove(call: &Call, host: &Host, address: &Address) {
    let _ = folder(call, host, address).map(std::fs::remove_dir_all);
}

/// Removes the copies that nobody has added to for as long as ended tasks are kept.
pub fn prune(call: &Call) -> Result<()> {
    files::remove_older(&root(call)?, call.policy()?.limits.retention.duration());
    Ok(())
}

fn folder(call: &Call, host: &Host, address: &Address) -> Result<PathBuf> {
    let key = format!("{}\0{}", host.name, Key::of(address).stem());
    Ok(root(call)?.join(files::id(address.name.as_str(), key.as_bytes())))
}

fn root(call: &Call) -> Result<PathBuf> {
    Ok(call.workspace.log_root()?.join("remote"))
}

impl Copied {
    fn new(run: &Run, start: u64) -> Self {
        let request = run.meta.request.clone();
        Self {
            request,
            start,
            end: start,
            offsets: [ORIGIN; 2],
            mid_line: [false; 2],
            is_whole: false,
        }
    }

    /// Appends the reply of `output`, with the streams in the order in which they were written.
    fn extend(&mut self, log: &Log, limit: u64, fields: Vec<Vec<u8>>) {
        let Some((order, segments)) = fields.split_first() else { return };
        let mut pieces = self.offsets.map(|offset| Piece { offset, bytes: Vec::new() });
        for [name, skip, bytes] in segments.as_chunks().0 {
            let (name, skip) = (String::from_utf8_lossy(name), String::from_utf8_lossy(skip));
            let Some((stream, start)) = name.split_once('.') else { continue };
            let (Ok(start), Ok(skip)) = (start.parse::<u64>(), skip.parse::<u64>()) else {
                continue;
            };
            pieces[usize::from(stream == "err")].add(start.saturating_add(skip), bytes);
        }
        let is_begun = self.end > self.start;
        // What the host has dropped counts, so that a reader is told of it.
        let dropped: u64 = pieces.iter().zip(self.offsets).map(|(it, had)| it.offset - had).sum();
        self.offsets = [pieces[0].offset, pieces[1].offset];
        let mut writer = Writer::open(log.clone(), self.end + dropped, limit);
        if is_begun {
            writer.resume_run(self.mid_line);
        }
        let order = String::from_utf8_lossy(order);
        let marks = order.lines().filter_map(|line| {
            let (err, out) = line.split_once(' ')?;
            Some([out.parse().ok()?, err.parse().ok()?])
        });
        for ends in marks.chain([[u64::MAX; 2]]) {
            for (index, stream) in [Stream::Stdout, Stream::Stderr].into_iter().enumerate() {
                let bytes = pieces[index].between(self.offsets[index], ends[index]);
                writer.append(stream, bytes);
                self.offsets[index] += bytes.len() as u64;
                self.mid_line[index] = bytes.last().map_or(self.mid_line[index], |&it| it != b'\n');
            }
        }
        self.end = writer.end();
    }
}

impl Piece {
    /// A piece has no holes, so what came before one is dropped too.
    fn add(&mut self, offset: u64, bytes: &[u8]) {
        let end = self.offset + self.bytes.len() as u64;
        if offset > end {
            *self = Self { offset, bytes: bytes.into() };
        } else if offset == end {
            self.bytes.extend(bytes);
        }
    }

    fn between(&self, from: u64, until: u64) -> &[u8] {
        let index = |at: u64| at.saturating_sub(self.offset).min(self.bytes.len() as u64) as usize;
        &self.bytes[index(from)..index(until.max(from))]
    }
}
