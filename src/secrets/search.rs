//! Finding secrets in output, all of which passes through here on its way to the log.
//!
//! A secret is long, so most bytes need not be read: a sample of four bytes at every stride is sure
//! to fall inside each secret. The cost hardly grows with their number, and the table takes 16 KiB.

use memchr::memchr_iter;

use super::{Secret, Secrets};

const SAMPLE_BYTES: usize = 4;
/// A longer stride would fill the table, and so lead to more false alarms.
const LONGEST_STRIDE: usize = 32;
const TABLE_BITS: u32 = 14;
/// Samples are looked up this many at a time, with one branch for them all.
const BATCH: usize = 8;

type Table = [bool; 1 << TABLE_BITS];

/// A Bloom filter of the samples that begin within the first stride of any secret.
pub struct Filter {
    /// Absent while there is no secret, so that such a keeper has no use of the memory.
    table: Option<Box<Table>>,
    stride: usize,
}

impl Filter {
    pub fn new(secrets: &[Secret]) -> Self {
        let strides = secrets.iter().map(|it| it.value.len() - SAMPLE_BYTES + 1);
        let mut filter = Self { table: None, stride: strides.fold(LONGEST_STRIDE, usize::min) };
        for secret in secrets {
            let table = filter.table.get_or_insert_with(|| Box::new([false; _]));
            for sample in secret.value.as_bytes().array_windows().take(filter.stride) {
                table[place_of(sample)] = true;
            }
        }
        filter
    }
}

fn place_of(sample: &[u8; SAMPLE_BYTES]) -> usize {
    (u32::from_le_bytes(*sample).wrapping_mul(0x9e37_79b1) >> (u32::BITS - TABLE_BITS)) as usize
}

/// The first sample from `at` on that may lie inside a secret.
fn next_suspect(table: &Table, stride: usize, text: &[u8], mut at: usize) -> Option<usize> {
    // With this bound and a window of a fixed size, the compiler leaves out the checks of indexes.
    let stride = stride.min(LONGEST_STRIDE);
    let is_suspect = |bytes: &[u8]| bytes.first_chunk().is_some_and(|it| table[place_of(it)]);
    while let Some(window) = text.get(at..)?.first_chunk::<{ BATCH * LONGEST_STRIDE }>()
        && !(0..BATCH).fold(false, |any, index| any | is_suspect(&window[index * stride..]))
    {
        at += BATCH * stride;
    }
    (at..text.len()).step_by(stride).find(|&at| is_suspect(&text[at..]))
}

impl Secrets {
    /// The first secret in `text` that starts at `from` or later, and where it starts.
    pub(super) fn find(&self, text: &[u8], from: usize) -> Option<(usize, &Secret)> {
        let (table, stride) = (self.filter.table.as_deref()?, self.filter.stride);
        let starting_at = |start: usize| {
            let rest = &text[start..];
            rest.first_chunk().filter(|sample| table[place_of(sample)])?;
            Some((start, self.all.iter().find(|it| rest.starts_with(it.value.as_bytes()))?))
        };
        let mut start = from;
        loop {
            let suspect = next_suspect(table, stride, text, start + stride - 1)?;
            start = suspect + 1;
            if let Some(found) = (start - stride..start).find_map(starting_at) {
                return Some(found);
            }
        }
    }

    /// The first place from `from` on where the rest of `text` is only the beginning of a secret.
    pub(super) fn find_unfinished(&self, text: &[u8], from: usize) -> Option<(usize, &Secret)> {
        let start_of = |value: &[u8]| {
            let earliest = from.max((text.len() + 1).saturating_sub(value.len()));
            let mut starts = memchr_iter(value[0], &text[earliest..]).map(|at| earliest + at);
            starts.find(|&start| value.starts_with(&text[start..]))
        };
        let found = self.all.iter().filter_map(|it| Some((start_of(it.value.as_bytes())?, it)));
        found.min_by_key(|(start, _)| *start)
    }
}
