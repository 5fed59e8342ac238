//! Finding secrets in output, all of which passes through here on its way to the log.
//!
//! A secret is long, so most bytes need not be read: a sample of four bytes at every stride is sure
//! to fall inside each secret. The cost hardly grows with their number, and the table takes 8 KiB.

use memchr::memchr_iter;

use super::{Secret, Secrets};

const SAMPLE_BYTES: usize = 4;
/// A longer stride gains nothing, since memory is read a cache line at a time.
const LONGEST_STRIDE: usize = 64;
const TABLE_WORDS: usize = (1 << u16::BITS) / 64;

/// A Bloom filter of the samples that begin within the first stride of any secret.
pub struct Filter {
    /// Absent while there is no secret, so that such a keeper has no use of the memory.
    table: Option<Box<[u64; TABLE_WORDS]>>,
    stride: usize,
}

impl Filter {
    pub fn new(secrets: &[Secret]) -> Self {
        let strides = secrets.iter().map(|it| it.value.len() - SAMPLE_BYTES + 1);
        let mut filter = Self { table: None, stride: strides.fold(LONGEST_STRIDE, usize::min) };
        for secret in secrets {
            let table = filter.table.get_or_insert_with(|| Box::new([0; TABLE_WORDS]));
            for sample in secret.value.as_bytes().array_windows().take(filter.stride) {
                let (word, bit) = place_of(sample);
                table[word] |= bit;
            }
        }
        filter
    }
}

fn place_of(sample: &[u8; SAMPLE_BYTES]) -> (usize, u64) {
    let hash = u32::from_le_bytes(*sample).wrapping_mul(0x9e37_79b1) >> u16::BITS;
    (hash as usize / 64, 1 << (hash % 64))
}

impl Secrets {
    /// The first secret in `text` that starts at `from` or later, and where it starts.
    pub(super) fn find(&self, text: &[u8], from: usize) -> Option<(usize, &Secret)> {
        let (table, stride) = (self.filter.table.as_deref()?, self.filter.stride);
        let may_be_in_secret = |sample| {
            let (word, bit) = place_of(sample);
            table[word] & bit != 0
        };
        let starting_at = |start: usize| {
            let rest = &text[start..];
            rest.first_chunk().filter(|sample| may_be_in_secret(sample))?;
            Some((start, self.all.iter().find(|it| rest.starts_with(it.value.as_bytes()))?))
        };
        let mut at = from + stride - 1;
        while let Some(sample) = text.get(at..).and_then(<[u8]>::first_chunk) {
            if may_be_in_secret(sample)
                && let Some(found) = (at + 1 - stride..=at).find_map(starting_at)
            {
                return Some(found);
            }
            at += stride;
        }
        None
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
