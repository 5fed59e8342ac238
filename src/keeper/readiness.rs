//! Looks at a run and judges whether it is ready: often while that matters, and else rarely.

use std::{
    cell::{Cell, RefCell},
    future::pending,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, oneshot},
    time::sleep,
};

use super::{
    calm::Calm,
    conditions::Conditions,
    driver::Keeper,
    endpoints::{Endpoints, Evidence},
    lifecycle::{Event, Verdict},
    run::Run,
};
use crate::task::{Kind, State};

/// A tree with no listener is `running` once it was calm this long, or is this old.
const SETTLED_CALM: Duration = Duration::from_secs(1);
const SETTLED_AGE: Duration = Duration::from_secs(15);

const PAUSE_WHILE_AWAITED: Duration = Duration::from_millis(4);
const PAUSE_WHILE_STARTING: Duration = Duration::from_millis(50);
const PAUSE_AFTER_OUTPUT: Duration = Duration::from_millis(500);
/// However large the tree, looking takes no more than this share of a core.
const PAUSE_PER_LOOK: u32 = 8;

pub async fn observe(keeper: Rc<Keeper>, run: Rc<Run>) {
    let attention = &run.attention;
    while !attention.is_wanted.get() {
        attention.wakes.notified().await;
    }
    let mut observer = Observer::new(&keeper, &run);
    loop {
        let began = Instant::now();
        let had_output = attention.has_output.take();
        let is_on_the_brink = observer.look(&keeper, &run);
        if !is_on_the_brink {
            for asker in attention.askers.take() {
                let _ = asker.send(());
            }
        }
        let is_awaited = attention.eager_waiters.get() > 0 || !attention.askers.borrow().is_empty();
        let pause = match observer.state {
            _ if is_awaited => Some(PAUSE_WHILE_AWAITED),
            State::Starting => Some(PAUSE_WHILE_STARTING),
            _ if is_on_the_brink => Some(PAUSE_WHILE_STARTING),
            _ => had_output.then_some(PAUSE_AFTER_OUTPUT),
        };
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
            let _ = tokio::time::timeout(SETTLED_CALM, looked).await;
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

struct Observer {
    state: State,
    calm: Calm,
    endpoints: Endpoints,
    conditions: Conditions,
    /// A port on which it was seen ready.
    served_on: Option<u16>,
}

/// What the evidence comes to, before the clock is considered.
enum Finding {
    Ready,
    /// It has given up on its declared port and serves on these.
    Elsewhere(Vec<u16>),
    /// Something that it declared or announced has yet to come.
    Owed(String),
    /// It promised nothing, and has shown nothing.
    Nothing,
}

impl Observer {
    fn new(keeper: &Rc<Keeper>, run: &Rc<Run>) -> Self {
        Self {
            state: State::Starting,
            calm: Calm::new(keeper.log_end()),
            endpoints: Endpoints::default(),
            conditions: Conditions::begin(keeper, run),
            served_on: None,
        }
    }

    /// Publishes what it finds, and tells whether that is about to change.
    fn look(&mut self, keeper: &Rc<Keeper>, run: &Rc<Run>) -> bool {
        if self.conditions.follow(keeper, run) {
            self.state = State::Starting;
        }
        let (members, declared) = (run.members(keeper), keeper.record().port);
        self.endpoints.update(run, &members, declared);
        let ports = self.endpoints.ports();
        let calm = match self.state {
            State::Ready => SETTLED_CALM,
            _ => self.calm.measure(&members, keeper.log_end()),
        };
        let is_on_the_brink = self.endpoints.are_on_the_brink(run, calm);
        let on_declared = self.endpoints.evidence(declared, run, calm);
        let on_any = on_declared.clone().or_else(|| self.endpoints.evidence(None, run, calm));

        let finding = if self.conditions.exist() {
            match self.conditions.unmet(run) {
                Some(_) if on_declared.is_none() && is_settled(&on_any, calm) => {
                    Finding::Elsewhere(ports.clone())
                }
                Some(condition) => Finding::Owed(condition),
                None if is_on_the_brink && self.state == State::Starting => {
                    Finding::Owed("its URL".into())
                }
                None if ports.is_empty() && self.served_on.is_some() => Finding::Nothing,
                None => Finding::Ready,
            }
        } else {
            match (on_declared, declared) {
                (Some(Evidence::Awaited(_)), _) if self.still_serves(&ports) => Finding::Ready,
                (Some(Evidence::Awaited(what)), _) => Finding::Owed(what),
                (Some(_), _) => Finding::Ready,
                (None, Some(_)) if is_settled(&on_any, calm) => Finding::Elsewhere(ports.clone()),
                (None, Some(port)) if self.served_on.is_none() => {
                    Finding::Owed(format!("a listener on port {port}"))
                }
                (None, _) => Finding::Nothing,
            }
        };
        let (verdict, waiting_for) = self.judge(finding, keeper, run, calm);
        self.state = verdict.state;
        if self.state == State::Ready {
            self.served_on = declared
                .filter(|port| ports.contains(port))
                .or(ports.first().copied())
                .or(self.served_on);
        }
        let url = match on_any {
            Some(Evidence::Http(url)) => Some(url),
            _ => self.declared_url(&ports),
        };
        keeper.handle_with(Event::Judged(verdict), |record| {
            let is_kept = self.state == State::Ready
                && url.is_none()
                && record.main_port().is_some_and(|it| ports.contains(&it));
            if !is_kept {
                record.url = url;
            }
            (record.ports, record.waiting_for) = (ports, waiting_for);
        });
        is_on_the_brink
    }

    fn judge(
        &self,
        finding: Finding,
        keeper: &Keeper,
        run: &Run,
        calm: Duration,
    ) -> (Verdict, Option<String>) {
        let verdict = |state, reason| (Verdict { state, reason }, None);
        let waiting = |state, what| (Verdict { state, reason: None }, Some(what));
        let limit = keeper.spec().ready_timeout;
        let is_starting = self.state == State::Starting;
        match finding {
            Finding::Ready => verdict(State::Ready, None),
            Finding::Elsewhere(ports) => {
                let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
                let reason = format!(
                    "it listens on port {}, not on its declared port {}; make the command use $PORT",
                    ports.join(", "),
                    keeper.record().port.unwrap_or_default()
                );
                verdict(State::Unhealthy, Some(reason))
            }
            Finding::Owed(what)
                if is_starting && self.conditions.since.elapsed() < limit.duration() =>
            {
                waiting(State::Starting, what)
            }
            Finding::Owed(what) if is_starting || self.state == State::Unhealthy => verdict(
                State::Unhealthy,
                Some(format!("not ready within {limit}: waiting for {what}")),
            ),
            Finding::Owed(what) => waiting(State::Running, what),
            Finding::Nothing
                if is_starting && calm < SETTLED_CALM && run.began.elapsed() < SETTLED_AGE =>
            {
                waiting(State::Starting, "a listener, or a second of quiet".into())
            }
            Finding::Nothing => verdict(
                State::Running,
                self.served_on.map(|port| format!("it no longer listens on port {port}")),
            ),
        }
    }

    /// A new port that has yet to answer takes nothing from one that did.
    fn still_serves(&self, ports: &[u16]) -> bool {
        self.state == State::Ready && self.served_on.is_some_and(|port| ports.contains(&port))
    }

    /// Where `ready_http` was answered, if that is the task's own port or, for a task with no
    /// listener of its own, such as a container, on this machine.
    fn declared_url(&self, ports: &[u16]) -> Option<String> {
        let url = self.conditions.answered_url().filter(|_| self.state == State::Ready)?;
        (ports.contains(&url.port()) || (ports.is_empty() && url.is_local())).then(|| url.origin())
    }
}

fn is_settled(evidence: &Option<Evidence>, calm: Duration) -> bool {
    matches!(evidence, Some(Evidence::Http(_) | Evidence::Tcp)) && calm >= SETTLED_CALM
}
