//! When to look at a run: often while that matters, and else rarely.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};

use super::{driver::Keeper, observer::Observer, run::Run};
use crate::task::Kind;

const PAUSE_WHILE_AWAITED: Duration = Duration::from_millis(4);
const PAUSE_WHILE_STARTING: Duration = Duration::from_millis(50);
const PAUSE_AFTER_OUTPUT: Duration = Duration::from_millis(500);
/// However large the tree, looking takes no more than this share of a core.
const PAUSE_PER_LOOK: u32 = 8;
const LONGEST_LOOK: Duration = Duration::from_secs(1);

pub async fn observe(keeper: Rc<Keeper>, run: Rc<Run>) {
    let attention = &run.attention;
    while !attention.is_wanted.get() {
        attention.wakes.notified().await;
    }
    let mut observer = Observer::new(keeper, run.clone());
    // A command that has just begun shows nothing, and a look would compete with its start.
    let _ = timeout(PAUSE_WHILE_AWAITED, attention.wakes.notified()).await;
    loop {
        let began = Instant::now();
        let had_output = attention.has_output.take();
        observer.look();
        if !observer.is_on_the_brink() {
            for asker in attention.askers.take() {
                let _ = asker.send(());
            }
        }
        let is_awaited = attention.eager_waiters.get() > 0 || !attention.askers.borrow().is_empty();
        let pause = [
            (is_awaited, PAUSE_WHILE_AWAITED),
            (observer.is_expectant(), PAUSE_WHILE_STARTING),
            (had_output, PAUSE_AFTER_OUTPUT),
        ];
        let pause = pause.into_iter().find_map(|(applies, pause)| applies.then_some(pause));
        let pause = pause.map(|pause| pause.max(began.elapsed() * PAUSE_PER_LOOK));
        tokio::select! {
            () = attention.wakes.notified() => {}
            () = attention.output.notified(), if pause.is_none() => {}
            () = async { match pause { Some(pause) => sleep(pause).await, None => pending().await } } => {}
        }
    }
}

/// The reasons to look at a run.
pub struct Attention {
    /// A job's ports are left alone, as a test suite's must be, until someone waits for them.
    is_wanted: Cell<bool>,
    eager_waiters: Rc<Cell<usize>>,
    askers: RefCell<Vec<oneshot::Sender<()>>>,
    has_output: Cell<bool>,
    output: Notify,
    wakes: Notify,
}

/// Keeps the looks frequent until dropped.
pub struct Eagerness(Rc<Cell<usize>>);

impl Attention {
    pub fn new(kind: Kind) -> Self {
        Self {
            is_wanted: Cell::new(kind == Kind::Service),
            eager_waiters: Rc::default(),
            askers: RefCell::default(),
            has_output: Cell::new(false),
            output: Notify::new(),
            wakes: Notify::new(),
        }
    }

    pub fn wake(&self) {
        self.wakes.notify_one();
    }

    pub fn note_output(&self, is_clue: bool) {
        if !self.has_output.replace(true) {
            self.output.notify_one();
        }
        if is_clue {
            self.wake();
        }
    }

    /// Returns when the record shows what a look from now on has found.
    pub async fn look(&self) {
        if self.is_wanted.get() {
            let (asker, looked) = oneshot::channel();
            self.askers.borrow_mut().push(asker);
            self.wake();
            let _ = timeout(LONGEST_LOOK, looked).await;
        }
    }

    pub fn be_eager(&self) -> Eagerness {
        self.is_wanted.set(true);
        self.eager_waiters.update(|count| count + 1);
        self.wake();
        Eagerness(self.eager_waiters.clone())
    }
}

impl Drop for Eagerness {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}
