//! The terminal behind a run's pty. It answers the program's queries, and makes what the program
//! draws on the alternate screen readable from the log.

use std::{
    cell::{Cell, RefCell},
    io,
    rc::Rc,
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    keeper::live_task::LiveTask,
    logs::{Content, Stream},
    os::Pty,
    terminal::{Emulator, HoldSize, Size},
};

/// Readers draw at most about this much output to get the screen.
const CHECKPOINT_BYTES: u64 = 32 << 10;
/// An animated screen adds lines to the log no more often than this.
const TRANSCRIPT_INTERVAL: Duration = Duration::from_millis(500);
/// After this much quiet, a frame is taken to be whole.
const FRAME_GAP: Duration = Duration::from_millis(20);

pub struct Terminal {
    pub pty: Pty,
    task: Rc<LiveTask>,
    emulator: RefCell<Emulator>,
    /// The size while no viewer holds another.
    own_size: Cell<Size>,
    /// The sizes that viewers hold, by connection. The last one counts.
    held_sizes: RefCell<Vec<(u64, Size)>>,
    checkpoint_offset: Cell<u64>,
    /// The screen at the last transcript.
    transcribed: RefCell<Vec<String>>,
    /// The transcript so far ends with all of that screen.
    is_transcribed_whole: Cell<bool>,
    drawn: Notify,
}

impl Terminal {
    pub fn new(pty: Pty, task: Rc<LiveTask>) -> Self {
        Self {
            pty,
            task,
            emulator: RefCell::new(Emulator::new(Size::DEFAULT)),
            own_size: Cell::new(Size::DEFAULT),
            held_sizes: RefCell::default(),
            checkpoint_offset: Cell::new(0),
            transcribed: RefCell::default(),
            is_transcribed_whole: Cell::new(false),
            drawn: Notify::new(),
        }
    }

    /// Logs `output` and draws it. `on_rows` gets what this adds to the transcript. Returns the
    /// answers to the queries in it.
    pub fn show(&self, mut output: &[u8], on_rows: &impl Fn(&[u8])) -> Vec<u8> {
        let mut emulator = self.emulator.borrow_mut();
        while !output.is_empty() {
            let was_full_screen = emulator.is_full_screen();
            let step = emulator.advance(output);
            let bytes;
            (bytes, output) = output.split_at(step.length);
            if step.is_drawing {
                self.task.append_output(Content::Drawing, Stream::Stdout, bytes);
                self.write_new_rows(&emulator.take_scrolled_rows(), on_rows);
                self.drawn.notify_one();
            } else {
                self.task.append_output(Content::Lines, Stream::Stdout, bytes);
            }
            if let Some(rows) = step.last_screen {
                self.write_last_screen(&rows, on_rows);
            }
            let is_due = self.task.log_end() - self.checkpoint_offset.get() > CHECKPOINT_BYTES;
            if was_full_screen != emulator.is_full_screen() || (was_full_screen && is_due) {
                self.save_checkpoint(&emulator);
            }
        }
        emulator.take_answers()
    }

    pub fn resize(&self, size: Size) -> io::Result<()> {
        self.own_size.set(size);
        self.apply_size(size)
    }

    pub fn hold_size(
        &self,
        connection: u64,
        HoldSize { size, renews }: HoldSize,
    ) -> io::Result<()> {
        let mut held = self.held_sizes.borrow_mut();
        if renews && let Some(index) = held.iter().rposition(|&(_, it)| it == size) {
            held.insert(index, (connection, size));
            return Ok(());
        }
        held.push((connection, size));
        self.apply_size(size)
    }

    pub fn release_size(&self, connection: u64) -> io::Result<()> {
        let mut held = self.held_sizes.borrow_mut();
        let latest = |held: &[(u64, Size)]| held.last().map_or(self.own_size.get(), |it| it.1);
        let before = latest(&held);
        held.retain(|&(holder, _)| holder != connection);
        if latest(&held) == before { Ok(()) } else { self.apply_size(latest(&held)) }
    }

    /// Whoever attaches does this first, and so finds a fresh checkpoint.
    fn apply_size(&self, size: Size) -> io::Result<()> {
        self.pty.resize(size.rows.get(), size.columns.get())?;
        let mut emulator = self.emulator.borrow_mut();
        emulator.resize(size);
        if emulator.needs_repaint() || self.checkpoint_offset.get() > 0 {
            self.save_checkpoint(&emulator);
        }
        Ok(())
    }

    /// Adds the rows that appear on the alternate screen to the log. Never returns.
    pub async fn transcribe(&self, on_rows: impl Fn(&[u8])) {
        loop {
            self.drawn.notified().await;
            let frame = async { while timeout(FRAME_GAP, self.drawn.notified()).await.is_ok() {} };
            let _ = timeout(TRANSCRIPT_INTERVAL, frame).await;
            if let Some(rows) = self.full_screen() {
                let written = self.write_new_rows(&rows, &on_rows);
                if rows != *self.transcribed.borrow() {
                    self.is_transcribed_whole.set(written == rows.len());
                    self.transcribed.replace(rows);
                }
            }
            sleep(TRANSCRIPT_INTERVAL).await;
        }
    }

    /// A run that ends on the alternate screen leaves that screen as its last lines.
    pub fn close(&self) {
        self.full_screen().inspect(|rows| self.write_last_screen(rows, &|_| {}));
    }

    fn full_screen(&self) -> Option<Vec<String>> {
        let emulator = self.emulator.borrow();
        emulator.is_full_screen().then(|| emulator.rows())
    }

    fn write_last_screen(&self, rows: &[String], on_rows: &impl Fn(&[u8])) {
        let (known, is_whole) = (self.transcribed.take(), self.is_transcribed_whole.take());
        // Editors and pagers erase their status line as they leave, which is no news.
        if !(is_whole && known.starts_with(rows)) {
            self.write_new_rows(rows, on_rows);
        }
    }

    /// Writes those of `rows` that were not on the screen at the last transcript, and counts them.
    fn write_new_rows(&self, rows: &[String], on_rows: &impl Fn(&[u8])) -> usize {
        let known = self.transcribed.borrow();
        let new: Vec<_> =
            rows.iter().filter(|row| !known.contains(row)).map(|row| &**row).collect();
        if new.iter().any(|row| !row.is_empty()) {
            let lines = new.join("\r\n") + "\r\n";
            self.task.append_output(Content::Transcript, Stream::Stdout, lines.as_bytes());
            self.is_transcribed_whole.set(false);
            on_rows(lines.as_bytes());
        }
        new.len()
    }

    fn save_checkpoint(&self, emulator: &Emulator) {
        self.task.log.borrow().save_checkpoint(emulator);
        self.checkpoint_offset.set(self.task.log_end());
    }
}
