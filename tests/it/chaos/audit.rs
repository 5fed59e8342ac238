//! What must hold once a round has come to rest: nothing is leaked, and nothing was lost.

use std::{
    collections::{HashMap, HashSet},
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{
    arena::Arena,
    census::{self, Part},
    dice::Dice,
    script::{self, Call, NAMES},
    watchdog::Sightings,
};
use crate::support::{Mcp, text};

/// An idle keeper or server has about 16.
const MOST_DESCRIPTORS: usize = 28;
const TIME_TO_REST: Duration = Duration::from_secs(20);

pub struct Audit<'a> {
    arena: &'a Arena,
    mcp: Mcp,
    /// How far each log has been compared.
    cursors: HashMap<&'static str, Value>,
    /// Those of the other project.
    foreign_keepers: Vec<census::Process>,
}

impl<'a> Audit<'a> {
    /// Runs every task once, for a cursor from which its whole log can be followed.
    pub fn begin(arena: &'a Arena) -> Self {
        let foreign_keepers = census::take(&arena.world);
        let mcp = Mcp::start(arena.world.command(&["mcp", "--no-reload"]));
        let mut audit = Self { arena, mcp, cursors: HashMap::new(), foreign_keepers };
        let mut dice = Dice::new(0);
        let mut files = std::iter::repeat_with(|| script::task_file(&mut dice));
        arena.world.write("tasks.toml", files.find(|it| it.contains("tasks.web")).unwrap());
        let followed = NAMES.into_iter().filter(|name| !script::is_purged(name));
        for Call { verb, arguments } in followed.clone().map(|name| Call::start(name, &mut dice)) {
            audit.mcp.result(&format!("task_{verb}"), arguments);
        }
        audit.stop_everything();
        for name in followed {
            let cursor = audit.mcp.call("task_logs", json!({ "name": name }))["cursor"].take();
            audit.cursors.insert(name, cursor);
        }
        audit.take_ledger();
        audit
    }

    pub fn find_leaks(&mut self, servers: Vec<u32>) {
        self.expect_none("zombies or descriptors", |audit| {
            let keepers = census::take(&audit.arena.world).into_iter();
            let keepers = keepers.filter(|it| it.part == Part::Keeper).map(|it| it.pid);
            let ours: Vec<_> = keepers.chain(servers.iter().copied()).collect();
            let counts = ours.iter().map(|&pid| (pid, census::descriptors(pid)));
            let hoards = counts.filter(|&(_, count)| count > MOST_DESCRIPTORS);
            let zombies = census::zombies_of(&ours).into_iter().map(|pid| format!("zombie {pid}"));
            zombies.chain(hoards.map(|(pid, count)| format!("{pid} has {count} open"))).collect()
        });
    }

    /// Stops more than once, since a start whose caller was killed may still be on its way.
    pub fn stop_everything(&mut self) {
        self.expect_none("processes or sockets after a stop", |audit| {
            audit.mcp.result("task_stop", json!({ "all": true }));
            let mut left = census::take(&audit.arena.world);
            left.retain(|process| !audit.foreign_keepers.contains(process));
            let sockets = audit.arena.slots().into_iter().map(|slot| slot.join("sock"));
            let sockets = sockets.filter(|it| it.exists()).map(|it| format!("{it:?}"));
            left.iter().map(|it| format!("{it:?}")).chain(sockets).collect()
        });
    }

    /// Every run whose keeper lived has all of its lines, and its own exit code. Every shared
    /// daemon has outlived its run.
    pub fn compare_with_ledger(&mut self, sightings: &Sightings) {
        let lines: HashSet<String> = NAMES.iter().flat_map(|name| self.new_lines(name)).collect();
        let daemons = census::shared_daemons(&self.arena.world);
        for (run, entries) in self.take_ledger() {
            let number = |key: &str| entries.get(key).and_then(|it| it.parse::<u64>().ok());
            if let Some(daemon) = number("daemon").filter(|_| sightings.ready.contains(&run)) {
                self.arena.count("shared daemons checked", 1);
                if !daemons.contains(&(daemon as u32)) {
                    self.arena.fault(format!("the shared daemon of {run} was ended: {entries:?}"));
                }
            }
            let has_lived =
                |it: &u64| sightings.keepers.contains(it) && !self.arena.has_killed(*it);
            let is_followed = entries.get("task").is_some_and(|it| !script::is_purged(it));
            if !is_followed || !number("keeper").is_some_and(|keeper| has_lived(&keeper)) {
                continue;
            }
            let said = number("said").unwrap_or_default();
            if let Some(line) = (1..=said).find(|line| !lines.contains(&format!("{run} {line}"))) {
                self.arena.fault(format!("line {line} of {run} is lost: {entries:?}"));
            }
            let end = number("pid").and_then(|pid| sightings.ends.get(&pid));
            if !end.is_some_and(|end| agrees(end, number("exit"))) {
                self.arena.fault(format!("{run} did {entries:?}, and is recorded as {end:?}"));
            }
            self.arena.count("runs compared", 1);
            self.arena.count("lines compared", said as usize);
        }
    }

    fn new_lines(&mut self, name: &str) -> Vec<String> {
        let Some(cursor) = self.cursors.get_mut(name) else { return Vec::new() };
        let mut lines = Vec::new();
        loop {
            let query = json!({
                "name": name, "cursor": cursor, "merged": true, "tail": 1000, "max_bytes": 32768,
            });
            let mut page = self.mcp.call("task_logs", query);
            // A terminal may echo some input into the beginning of a line.
            let unechoed = text(&page["output"]).lines().map(|it| it.trim_start_matches("more"));
            lines.extend(unechoed.map(str::to_owned));
            *cursor = page["cursor"].take();
            if page["more"] != true {
                return lines;
            }
        }
    }

    /// The last value of each key that a run wrote.
    fn take_ledger(&self) -> Vec<(String, HashMap<String, String>)> {
        let take = |file: fs::DirEntry| {
            let content = fs::read_to_string(file.path()).unwrap();
            fs::remove_file(file.path()).unwrap();
            let pairs = content.lines().filter_map(|line| line.split_once(' '));
            let entries = pairs.map(|(key, value)| (key.into(), value.into())).collect();
            (file.file_name().into_string().unwrap(), entries)
        };
        fs::read_dir(self.arena.world.project.join("ledger")).unwrap().flatten().map(take).collect()
    }

    fn expect_none(&mut self, what: &str, find: impl Fn(&mut Self) -> Vec<String>) {
        let began = Instant::now();
        while let found @ [_, ..] = &find(self)[..] {
            if began.elapsed() > TIME_TO_REST {
                return self.arena.fault(format!("{what}: {found:?}"));
            }
            sleep(Duration::from_millis(50));
        }
    }
}

/// A stop may come between a worker's last note and its exit, and leaves a status all the same.
fn agrees(end: &Value, code: Option<u64>) -> bool {
    let exit = &end["exit"];
    let is_cut_short = exit["signal"].is_string() || exit["code"] == 9;
    (code.is_some() && exit["code"].as_u64() == code) || (end["state"] == "stopped" && is_cut_short)
}
