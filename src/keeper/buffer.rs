//! Where a task's output is read to.

use std::{io, mem::MaybeUninit, os::fd::AsFd};

const SIZE: usize = 512 * 1024;
const PAGE: usize = 4096;

/// It is left uninitialised, so it takes only as much memory as the largest read has filled.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// Empty at the end of `source`.
    pub fn read(&mut self, source: impl AsFd) -> io::Result<&[u8]> {
        let (chunk, _) = rustix::io::read(source, self.room())?;
        Ok(chunk)
    }

    /// A large allocation begins 16 bytes into a page, and AMD's processors copy a pipe's pages to
    /// such an address several times slower.
    fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        self.0.reserve_exact(SIZE + PAGE);
        let start = self.0.as_ptr().addr().wrapping_neg() % PAGE;
        &mut self.0.spare_capacity_mut()[start..start + SIZE]
    }
}
