//! Where a task's output is read to. It is small while the task is quiet, and grows under a flood.

const LARGE: usize = 512 * 1024;
const PAGE: usize = 4096;

#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    pub const SMALL: usize = 4 * 1024;

    pub fn room(&mut self) -> &mut [u8] {
        if !self.is_wide() {
            self.0.resize(Self::SMALL, 0);
            return &mut self.0;
        }
        // A large allocation begins 16 bytes into a page, and AMD's processors copy a pipe's pages
        // to such an address several times slower.
        let start = self.0.as_ptr().addr().wrapping_neg() % PAGE;
        &mut self.0[start..start + LARGE]
    }

    /// False if it was wide already.
    pub fn widen(&mut self) -> bool {
        let was_wide = self.is_wide();
        self.0.resize(LARGE + PAGE, 0);
        !was_wide
    }

    fn is_wide(&self) -> bool {
        self.0.len() > Self::SMALL
    }
}
