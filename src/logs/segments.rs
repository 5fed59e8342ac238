//! Reads a log's segment files as one continuous range of offsets, in either direction.

use std::{
    fs::File,
    io::{self, ErrorKind},
    ops::Range,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{Content, Log, index::Record};
use crate::os::files::read_exact_at;

const BLOCK_BYTES: u64 = 64 * 1024;
const PAGE_RECORDS: u64 = 1024;

/// The segments of a log at one moment. Their files are held open, so rotation loses none of them.
#[derive(Debug)]
pub struct Snapshot {
    pub log_id: u32,
    pub end: u64,
    segments: Vec<Segment>,
}

impl Snapshot {
    pub fn take(log: &Log, written: u64) -> Self {
        let opened = log.segments().into_iter().filter_map(|start| Segment::open(log, start).ok());
        let mut segments: Vec<Segment> = opened.filter(|s| !s.range.is_empty()).collect();
        segments.dedup_by(|later, earlier| later.range.start < earlier.range.end);
        let end = segments.last().map_or(0, |segment| segment.range.end).max(written);
        Self { log_id: log.id, end, segments }
    }

    /// The offset after the last byte that is on disk.
    pub fn stored_end(&self) -> Option<u64> {
        self.segments.last().map(|segment| segment.range.end)
    }

    /// How many bytes of `range` were written but cannot be read.
    pub fn missing(&self, range: Range<u64>) -> u64 {
        let overlap = |other: &Range<u64>| {
            other.end.min(range.end).saturating_sub(other.start.max(range.start))
        };
        let readable = self.segments.iter().filter(|segment| !segment.damaged.load(Relaxed));
        overlap(&(0..self.end)) - readable.map(|segment| overlap(&segment.range)).sum::<u64>()
    }

    /// The readable segment that holds `offset`, or else the gap that does.
    fn locate(&self, offset: u64) -> Result<&Segment, Range<u64>> {
        let next = self.segments.partition_point(|segment| segment.range.end <= offset);
        match self.segments.get(next) {
            Some(segment) if segment.range.contains(&offset) => {
                if segment.damaged.load(Relaxed) {
                    Err(segment.range.clone())
                } else {
                    Ok(segment)
                }
            }
            after => {
                let start = self.segments[..next].last().map_or(0, |before| before.range.end);
                Err(start..after.map_or(u64::MAX, |after| after.range.start))
            }
        }
    }
}

#[derive(Debug)]
struct Segment {
    range: Range<u64>,
    data: File,
    index: File,
    records: u64,
    /// A failed read sets this, and the segment counts as a gap from then on.
    damaged: AtomicBool,
}

impl Segment {
    fn open(log: &Log, start: u64) -> io::Result<Self> {
        // The writer writes the index first, so measuring the data first gives every byte a record.
        let data = File::open(log.data_path(start))?;
        let range = start..start + data.metadata()?.len();
        let index = File::open(log.index_path(start))?;
        let records = index.metadata()?.len() / Record::SIZE as u64;
        Ok(Self { range, data, index, records, damaged: AtomicBool::new(false) })
    }

    /// Loads the page of records that describes `offset`, and returns the offsets that it covers.
    fn read_page(&self, offset: u64, page: &mut Vec<RecordBytes>) -> io::Result<Range<u64>> {
        let position = |page: u64| page * PAGE_RECORDS * Record::SIZE as u64;
        let (mut low, mut high) = (0, self.records.div_ceil(PAGE_RECORDS));
        let mut end = self.range.end;
        while high - low > 1 {
            let middle = low.midpoint(high);
            let mut first = RecordBytes::default();
            read_exact_at(&self.index, &mut first, position(middle))?;
            match Record::decode(first).offset {
                start if start <= offset => low = middle,
                start => (high, end) = (middle, end.min(start)),
            }
        }
        let count = (self.records - low * PAGE_RECORDS).min(PAGE_RECORDS);
        page.resize(count as usize, RecordBytes::default());
        read_exact_at(&self.index, page.as_flattened_mut(), position(low))?;
        let offsets = || page.iter().map(|&bytes| Record::decode(bytes).offset);
        let start = offsets().next().filter(|start| (self.range.start..=offset).contains(start));
        let start = start.filter(|_| offsets().is_sorted()).ok_or(ErrorKind::InvalidData)?;
        Ok(start..end)
    }
}

type RecordBytes = [u8; Record::SIZE];

/// The offsets that one record describes, or a gap if there is no record.
#[derive(Debug)]
pub struct Span {
    pub range: Range<u64>,
    pub record: Option<Record>,
}

impl Span {
    /// Whether a gap or a new run at `offset`, which lies in this span, ends all unfinished lines.
    pub fn breaks_lines_at(&self, offset: u64) -> bool {
        self.record.is_none_or(|record| record.starts_run && record.offset == offset)
    }
}

/// Reads a snapshot through one cached block of bytes and one page of records.
pub struct SegmentReader<'a> {
    pub snapshot: &'a Snapshot,
    block: Vec<u8>,
    block_range: Range<u64>,
    page: Vec<RecordBytes>,
    page_range: Range<u64>,
    /// The position in `page` of the record used last. The next one is nearly always beside it.
    position: usize,
}

impl<'a> SegmentReader<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let (block, page) = (Vec::new(), Vec::new());
        Self { snapshot, block, block_range: 0..0, page, page_range: 0..0, position: 0 }
    }

    /// The span that holds `offset`, for a reader of lines. To that, a drawing is like a gap.
    #[inline]
    pub fn span(&mut self, offset: u64) -> Span {
        let Span { range, record } = self.stored_span(offset);
        Span { range, record: record.filter(|record| record.content != Content::Drawing) }
    }

    /// The span that holds `offset`, whatever its content.
    #[inline]
    pub fn stored_span(&mut self, offset: u64) -> Span {
        if !self.page_range.contains(&offset)
            && let Err(range) = self.load_page(offset)
        {
            return Span { range, record: None };
        }
        let start =
            |position: usize| self.page.get(position).map(|&bytes| Record::decode(bytes).offset);
        let end =
            |position: usize| start(position + 1).unwrap_or(u64::MAX).min(self.page_range.end);
        let holds = |&position: &usize| {
            start(position).is_some_and(|s| s <= offset) && offset < end(position)
        };
        let beside = [self.position + 1, self.position, self.position.saturating_sub(1)];
        self.position = beside.into_iter().find(holds).unwrap_or_else(|| {
            self.page.partition_point(|&bytes| Record::decode(bytes).offset <= offset) - 1
        });
        let record = Record::decode(self.page[self.position]);
        Span { range: record.offset..end(self.position), record: Some(record) }
    }

    /// The first bytes of `range`, which lies in one span. Empty if the read fails, making it a
    /// gap.
    #[inline]
    pub fn first_bytes(&mut self, range: Range<u64>) -> &[u8] {
        self.bytes_around(range.start, range)
    }

    /// Like [`Self::first_bytes`], but for the last bytes of `range`.
    pub fn last_bytes(&mut self, range: Range<u64>) -> &[u8] {
        self.bytes_around(range.end - 1, range)
    }

    #[inline]
    fn bytes_around(&mut self, offset: u64, range: Range<u64>) -> &[u8] {
        if !self.block_range.contains(&offset) && self.load_block(offset).is_none() {
            (self.block_range, self.page_range) = (0..0, 0..0);
            return &[];
        }
        let Range { start, end } = self.block_range;
        &self.block
            [(range.start.max(start) - start) as usize..(range.end.min(end) - start) as usize]
    }

    fn load_block(&mut self, offset: u64) -> Option<()> {
        let segment = self.snapshot.locate(offset).ok()?;
        let position = (offset - segment.range.start) / BLOCK_BYTES * BLOCK_BYTES;
        let start = segment.range.start + position;
        self.block_range = start..segment.range.end.min(start + BLOCK_BYTES);
        self.block.resize((self.block_range.end - start) as usize, 0);
        let read = read_exact_at(&segment.data, &mut self.block, position);
        read.inspect_err(|_| segment.damaged.store(true, Relaxed)).ok()
    }

    /// Loads the records around `offset`, or returns the gap that holds it as the error.
    fn load_page(&mut self, offset: u64) -> Result<(), Range<u64>> {
        let segment = self.snapshot.locate(offset)?;
        self.page_range = 0..0;
        self.page_range = segment.read_page(offset, &mut self.page).map_err(|_| {
            segment.damaged.store(true, Relaxed);
            segment.range.clone()
        })?;
        Ok(())
    }
}
