//! The declared `ready_*` conditions, and the probes that they share with health checks.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{monitor::Monitor, purpose::find_port};
use crate::{
    config,
    error::excerpt,
    http::{self, Failure, Url},
    logs::Cursor,
    task::{Span, Spec, compile_pattern},
};

/// A first page may have to be compiled.
const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Success, with the URL that answered if one did, or a fault such as "got status 500".
type Answer = Result<Option<Url>, String>;

/// A request or a command that tests the task.
#[derive(Clone, PartialEq, Eq)]
pub enum Probe {
    /// A URL, or a path on the task's own port.
    Http(String),
    Command(String),
}

impl Probe {
    pub fn declared(http: &Option<String>, command: &Option<String>) -> Vec<Self> {
        http.clone().map(Self::Http).into_iter().chain(command.clone().map(Self::Command)).collect()
    }

    pub async fn run(&self, monitor: &Monitor, limit: Duration) -> Answer {
        match self {
            Self::Command(text) => monitor.run.run_helper(text, limit).await.map(|()| None),
            Self::Http(text) => {
                let asked = timeout(limit, any_answers(urls(text, monitor)?)).await;
                asked.map_err(|_| format!("got no answer within {}", Span::from(limit)))?.map(Some)
            }
        }
    }

    /// The end of the key that declares it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Http(_) => "http",
            Self::Command(_) => "command",
        }
    }
}

/// A run's `ready_*` conditions. Each is probed until it holds, and then counts as met.
pub struct Conditions {
    pub since: Instant,
    probes: Vec<Probe>,
    pattern: Option<String>,
    answers: Rc<RefCell<Vec<Answer>>>,
    /// `ready_http` is a whole URL that answered as the run began: another server may have.
    held_from_start: Rc<Cell<bool>>,
    _probing: JoinSet<()>,
}

impl Conditions {
    pub fn begin(monitor: &Rc<Monitor>) -> Self {
        Self::start_probes(monitor, true)
    }

    fn start_probes(monitor: &Rc<Monitor>, run_is_new: bool) -> Self {
        let spec = monitor.task.spec();
        let probes = Probe::declared(&spec.ready_http, &spec.ready_command);
        let answers = Rc::new(RefCell::new(vec![Err("has not answered".into()); probes.len()]));
        let (mut probing, held_from_start) = (JoinSet::new(), Rc::new(Cell::new(false)));
        for (index, probe) in probes.iter().cloned().enumerate() {
            let (monitor, answers) = (monitor.clone(), answers.clone());
            let is_whole_url = matches!(&probe, Probe::Http(text) if !text.starts_with('/'));
            let mut pending = (is_whole_url && run_is_new).then(|| held_from_start.clone());
            probing.spawn_local(async move {
                let began = Instant::now();
                while answers.borrow()[index].is_err() {
                    let asked = Instant::now();
                    let answer = probe.run(&monitor, PROBE_TIMEOUT).await;
                    pending.take().inspect(|held_from_start| held_from_start.set(answer.is_ok()));
                    answers.borrow_mut()[index] = answer;
                    monitor.schedule.wake();
                    let pause = (began.elapsed() / 50).max(asked.elapsed() * 2);
                    sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                }
            });
        }
        Self {
            since: Instant::now(),
            probes,
            pattern: spec.ready_log.clone(),
            answers,
            held_from_start,
            _probing: probing,
        }
    }

    /// Begins again if the conditions were changed, and tells whether they were.
    pub fn restart_if_changed(&mut self, monitor: &Rc<Monitor>) -> bool {
        if self.are_those_of(&monitor.task.spec()) {
            return false;
        }
        *self = Self::start_probes(monitor, false);
        let record = monitor.task.record();
        let start = Cursor::at(&record.log, record.log_start);
        let pattern = self.pattern.as_ref().and_then(|it| compile_pattern("ready_log", it).ok());
        monitor.output.borrow_mut().ready_log =
            pattern.filter(|it| record.output().find(it, start).line.is_none());
        true
    }

    /// Whether any condition is declared that can prove the task ready.
    pub fn exist(&self) -> bool {
        self.probes.len() > usize::from(self.held_from_start.get()) || self.pattern.is_some()
    }

    /// Whether `ready_http` is a path, and so names no port.
    pub fn has_path(&self) -> bool {
        self.probes.iter().any(|it| matches!(it, Probe::Http(text) if text.starts_with('/')))
    }

    /// Whether a request or a command tests the task, and not only its output.
    pub fn have_probe(&self) -> bool {
        !self.probes.is_empty()
    }

    /// Whether `ready_http` or `ready_command` is about `port`.
    pub fn name_port(&self, port: u16) -> bool {
        let names =
            |(Probe::Http(text) | Probe::Command(text)): &Probe| find_port(text, port).is_some();
        self.probes.iter().any(names) || self.answered_url().is_some_and(|url| url.port() == port)
    }

    /// The first condition that does not hold, in words.
    pub fn unmet(&self, monitor: &Monitor) -> Option<String> {
        let awaited = self.pattern.as_ref().filter(|_| monitor.output.borrow().ready_log.is_some());
        let log = awaited.map(|pattern| format!("ready_log to match {:?}", excerpt(pattern, 80)));
        let answers = self.answers.borrow();
        log.or_else(|| {
            let fault = |(probe, answer): (&Probe, &Result<_, String>)| {
                Some(format!("ready_{}, which {}", probe.kind(), answer.as_ref().err()?))
            };
            self.probes.iter().zip(answers.iter()).find_map(fault)
        })
    }

    /// Whether `ready_http` held from the start, and so counts only if the task shows nothing else.
    pub fn held_from_start(&self) -> bool {
        self.held_from_start.get()
    }

    /// The URL at which `ready_http` was answered.
    pub fn answered_url(&self) -> Option<Url> {
        self.answers.borrow().iter().find_map(|answer| answer.clone().ok()?)
    }

    fn are_those_of(&self, spec: &Spec) -> bool {
        self.pattern == spec.ready_log
            && self.probes == Probe::declared(&spec.ready_http, &spec.ready_command)
    }
}

/// Where `text` may point. A path goes to the declared port, or else to each that may be asked.
fn urls(text: &str, monitor: &Monitor) -> Result<Vec<Url>, String> {
    let lookup = |name: &str| Some(monitor.run.variables.get(name)?.to_string_lossy().into_owned());
    let expanded = config::expand(&text.replace("$PORT", "${PORT}"), lookup);
    if !expanded.starts_with('/') {
        // The expansion may hold a secret, so the message shows the text.
        let unusable = |_| format!("is no usable URL once {:?} is expanded", excerpt(text, 80));
        return expanded.parse().map(|url| vec![url]).map_err(unusable);
    }
    let mut bases = monitor.origins.borrow().clone();
    if let Some(declared) = &*monitor.declared_port.borrow() {
        bases.retain(|base| base.port() == declared.port);
        // A firewall rule can forward a port that has no listener.
        if bases.is_empty() && !declared.is_shared() {
            bases.extend(format!("http://localhost:{}", declared.port).parse());
        }
    }
    bases
        .iter()
        .map(|base| base.join(&expanded).map_err(|_| "has too long a path".into()))
        .collect()
}

async fn any_answers(urls: Vec<Url>) -> Result<Url, String> {
    let mut fault = "finds nothing listening".to_owned();
    for url in urls {
        match http::get(&url).await {
            Ok(answer) => {
                let status = answer.status;
                answer.body(0).await;
                if status < 400 {
                    return Ok(url);
                }
                fault = format!("got status {status}");
            }
            Err(Failure::Refused) => {}
            Err(failure) => fault = format!("failed: {failure}"),
        }
    }
    Err(fault)
}
