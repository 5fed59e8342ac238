//! When to check a run for readiness: often while that matters, and else rarely.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use tokio::{
    sync::{Notify, oneshot},
    time::timeout,
};

use crate::task::Kind;

const PAUSE_WHILE_AWAITED: Duration = Duration::from_millis(4);
const PAUSE_WHILE_STARTING: Duration = Duration::from_millis(50);
const PAUSE_AFTER_OUTPUT: Duration = Duration::from_millis(500);
/// A pause is at least this many times as long as the check, however large the tree.
const PAUSE_PER_CHECK: u32 = 8;
const CHECK_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Schedule {
    /// A job's ports are left alone, as a test suite's must be, until someone waits for them.
    is_enabled: Cell<bool>,
    waiters: Rc<Cell<usize>>,
    /// The callers of [`Schedule::check_now`].
    requests: RefCell<Vec<oneshot::Sender<()>>>,
    /// There was output since the last check.
    has_output: Cell<bool>,
    output: Notify,
    wakes: Notify,
}

/// Keeps the checks frequent until it is dropped.
pub struct Waiter(Rc<Cell<usize>>);

impl Schedule {
    pub fn new(kind: Kind) -> Self {
        Self {
            is_enabled: Cell::new(kind == Kind::Service),
            waiters: Rc::default(),
            requests: RefCell::default(),
            has_output: Cell::new(false),
            output: Notify::new(),
            wakes: Notify::new(),
        }
    }

    /// Causes a check at once.
    pub fn wake(&self) {
        self.wakes.notify_one();
    }

    /// Returns when the record shows the result of a new check.
    pub async fn check_now(&self) {
        if self.is_enabled.get() {
            let (request, checked) = oneshot::channel();
            self.requests.borrow_mut().push(request);
            self.wake();
            let _ = timeout(CHECK_TIMEOUT, checked).await;
        }
    }

    pub fn add_waiter(&self) -> Waiter {
        self.is_enabled.set(true);
        self.waiters.update(|count| count + 1);
        self.wake();
        Waiter(self.waiters.clone())
    }

    pub(super) fn note_output(&self) {
        if !self.has_output.replace(true) {
            self.output.notify_one();
        }
    }

    pub(super) async fn until_enabled(&self) {
        while !self.is_enabled.get() {
            self.wakes.notified().await;
        }
    }

    /// A command that has just begun shows nothing, and a check would compete with its start.
    pub(super) async fn until_first_check(&self) {
        let _ = timeout(PAUSE_WHILE_AWAITED, self.wakes.notified()).await;
    }

    pub(super) fn has_requests(&self) -> bool {
        !self.requests.borrow().is_empty()
    }

    pub(super) fn answer_requests(&self) {
        for request in self.requests.take() {
            let _ = request.send(());
        }
    }

    /// Waits after a check that took `cost`. `expects_change` says that the next check may find
    /// something new without any event.
    pub(super) async fn until_next_check(&self, cost: Duration, expects_change: bool) {
        let had_output = self.has_output.take();
        let pause = if self.waiters.get() > 0 || self.has_requests() {
            PAUSE_WHILE_AWAITED
        } else if expects_change {
            PAUSE_WHILE_STARTING
        } else if had_output {
            PAUSE_AFTER_OUTPUT
        } else {
            return tokio::select! {
                () = self.wakes.notified() => {}
                () = self.output.notified() => {}
            };
        };
        let _ = timeout(pause.max(cost * PAUSE_PER_CHECK), self.wakes.notified()).await;
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}
