//! Appends raw output to the newest segment, and drops the oldest segments. Writing never fails:
//! bytes that cannot be stored still advance the offset, and readers see a gap.

use std::{
    fs::{File, OpenOptions},
    io::{self, ErrorKind, Write},
};

use super::{Content, Log, Stream, folder::file_size, index::Record, recent::Recent};
use crate::{os::files, task::Timestamp};

/// Rotation drops this fraction of the limit at a time.
const SEGMENTS_PER_LIMIT: u64 = 8;
/// Every gap starts a new segment and a reader holds all of them open, so their number is bounded.
const MAX_SEGMENTS: usize = 32;
const RECORD_BYTES: u64 = Record::SIZE as u64;

/// The only writer of a log.
#[derive(Debug)]
pub struct Writer {
    log: Log,
    limit: u64,
    end: u64,
    segment: Option<Segment>,
    /// Whether the next byte is the first of a run.
    starts_run: bool,
    mid_line: [bool; 2],
    recent: Recent,
    /// When the task last printed anything.
    printed_at: Timestamp,
}

impl Writer {
    /// Continues at the end of the files, or at `written` if the latest output is missing from
    /// them.
    pub fn open(log: Log, written: u64, limit: u64) -> Self {
        let newest = log.segments().pop();
        let on_disk = newest.map_or(0, |start| start + file_size(&log.data_path(start)));
        let segment = newest.filter(|_| on_disk >= written);
        let mut writer = Self {
            segment: segment.and_then(|start| Segment::reopen(&log, start).ok()),
            log,
            limit,
            end: written.max(on_disk),
            starts_run: true,
            mid_line: [false; 2],
            recent: Recent::default(),
            printed_at: Timestamp::now(),
        };
        writer.set_limit(limit);
        writer
    }

    /// Ends any unfinished line, and returns the new run's first offset.
    pub fn begin_run(&mut self) -> u64 {
        self.starts_run = true;
        self.mid_line = [false; 2];
        self.recent = Recent::default();
        self.end
    }

    /// Continues the run of an earlier writer, whose streams may be in mid-line.
    pub fn resume_run(&mut self, mid_line: [bool; 2]) {
        (self.starts_run, self.mid_line) = (false, mid_line);
    }

    pub fn append(&mut self, stream: Stream, bytes: &[u8]) {
        self.append_as(Content::Lines, stream, bytes);
    }

    /// A transcript gets the time of the drawing that it stands for.
    pub fn append_as(&mut self, content: Content, stream: Stream, bytes: &[u8]) {
        let Some(&last) = bytes.last() else { return };
        let end = self.end + bytes.len() as u64;
        if content != Content::Transcript {
            self.printed_at = Timestamp::now();
        }
        if self.store(content, stream, bytes).is_err() {
            self.abandon_segment();
        }
        self.end = end;
        self.starts_run = false;
        let was_mid_line = self.mid_line[stream.index()];
        self.mid_line[stream.index()] = last != b'\n' && content != Content::Drawing;
        match content {
            Content::Drawing if was_mid_line => self.recent.push(stream, b"\n"),
            Content::Drawing => {}
            Content::Lines | Content::Transcript => self.recent.push(stream, bytes),
        }
    }

    pub(super) fn log(&self) -> &Log {
        &self.log
    }

    /// The offset of the next byte.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Sets the most bytes to keep on disk. A lower limit drops old output at once.
    pub fn set_limit(&mut self, limit: u64) {
        self.limit = limit;
        let growth = self.segment.as_ref().map_or(0, |segment| self.room_in(segment));
        self.prune(growth);
    }

    /// The run's last cleaned lines. They come from memory, so they survive the loss of the files.
    pub fn last_lines(&self) -> String {
        self.recent.lines()
    }

    fn store(&mut self, content: Content, stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
        // The start of a chunk that is larger than the limit would be dropped at once, so it is
        // skipped.
        let excess = (bytes.len() as u64).saturating_sub(self.limit);
        if excess > 0 {
            self.segment = None;
            self.end += excess;
            bytes = &bytes[excess as usize..];
        }
        while !bytes.is_empty() {
            // A small chunk is not split across segments, so that heavy output keeps writing whole
            // pages.
            let needed =
                RECORD_BYTES + (bytes.len() as u64).min(self.segment_capacity() / 8).max(1);
            let usable =
                self.segment.take().filter(|s| self.room_in(s) >= needed && !s.is_deleted());
            let segment = usable.map_or_else(|| self.rotate(), Ok)?;
            let room = self.room_in(&segment) - RECORD_BYTES;
            let (part, rest) = bytes.split_at(room.min(bytes.len() as u64) as usize);
            let record = Record {
                offset: self.end,
                stream,
                at: self.printed_at,
                content,
                starts_run: self.starts_run,
                interrupts: self.mid_line[stream.other().index()],
            };
            self.segment.insert(segment).write(record, part)?;
            self.end += part.len() as u64;
            self.starts_run = false;
            bytes = rest;
        }
        Ok(())
    }

    fn rotate(&self) -> io::Result<Segment> {
        if self.segment_capacity() <= RECORD_BYTES {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        self.log.create()?;
        self.prune(self.segment_capacity());
        Segment::create(&self.log, self.end).inspect_err(|_| self.log.remove_segment(self.end))
    }

    /// Drops the oldest segments until `growth` more bytes fit in the limit.
    fn prune(&self, growth: u64) {
        let mut total = growth;
        for (newer, start) in self.log.segments().into_iter().rev().enumerate() {
            total = total.saturating_add(self.log.segment_size(start));
            if total > self.limit || newer >= MAX_SEGMENTS {
                self.log.remove_segment(start);
            }
        }
    }

    /// A segment has no holes, so the output after a failed write goes to a new one.
    fn abandon_segment(&mut self) {
        if let Some(segment) = self.segment.take()
            && file_size(&self.log.data_path(segment.start)) == 0
        {
            self.log.remove_segment(segment.start);
        }
    }

    fn segment_capacity(&self) -> u64 {
        (self.limit / SEGMENTS_PER_LIMIT).max(self.limit.min(4 * RECORD_BYTES))
    }

    fn room_in(&self, segment: &Segment) -> u64 {
        self.segment_capacity().saturating_sub(segment.size)
    }
}

/// The open files of the newest segment.
#[derive(Debug)]
struct Segment {
    start: u64,
    data: File,
    index: File,
    /// The size of both files together.
    size: u64,
    latest: Option<(Stream, Content, Timestamp)>,
}

impl Segment {
    fn create(log: &Log, start: u64) -> io::Result<Self> {
        // A killed writer may have left an empty segment of this name.
        log.remove_segment(start);
        Self::open(log, start, files::private().create_new(true))
    }

    /// Fails unless the index ends in a valid record, since output appended to a damaged segment
    /// could not be read.
    fn reopen(log: &Log, start: u64) -> io::Result<Self> {
        let mut segment = Self::open(log, start, OpenOptions::new().read(true))?;
        let (data_size, index_size) =
            (segment.data.metadata()?.len(), segment.index.metadata()?.len());
        let mut last = [0; Record::SIZE];
        files::read_exact_at(&segment.index, &mut last, index_size.saturating_sub(RECORD_BYTES))?;
        let is_inside = (start..start + data_size).contains(&Record::decode(last).offset);
        if !is_inside || index_size % RECORD_BYTES != 0 {
            return Err(ErrorKind::InvalidData.into());
        }
        segment.size = data_size + index_size;
        Ok(segment)
    }

    fn open(log: &Log, start: u64, options: &mut OpenOptions) -> io::Result<Self> {
        let data = options.append(true).open(log.data_path(start))?;
        let index = options.open(log.index_path(start))?;
        Ok(Self { start, data, index, size: 0, latest: None })
    }

    /// Writes to a deleted file succeed, so this is how the writer learns that a cleaner of
    /// temporary folders has removed its files.
    fn is_deleted(&self) -> bool {
        files::is_deleted(&self.data) || files::is_deleted(&self.index)
    }

    /// The record goes first, so that a reader never sees bytes without one.
    fn write(&mut self, record: Record, bytes: &[u8]) -> io::Result<()> {
        let label = Some((record.stream, record.content, record.at));
        if record.starts_run || label != self.latest {
            self.index.write_all(&record.encode())?;
            self.size += RECORD_BYTES;
            self.latest = label;
        }
        self.size += bytes.len() as u64;
        self.data.write_all(bytes)
    }
}

#[cfg(test)]
impl Writer {
    /// Makes writes to the newest segment fail as they do on a full disk.
    pub(super) fn fill_disk(&mut self) {
        let segment = self.segment.as_mut().unwrap();
        segment.data = OpenOptions::new().write(true).open("/dev/full").unwrap();
    }
}
