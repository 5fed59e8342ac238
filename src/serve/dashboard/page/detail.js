// The chosen task and its facts.

import { showActions } from "./actions.js";
import { byId, element, keyed, setLink, setText } from "./dom.js";
import { age, duration, sentence, shortPath, stateName, tone } from "./format.js";
import { createGauges } from "./sparkline.js";
import { usageOf } from "./usage.js";

/** @import { Board, Target, Task } from "./api.js" */
/** @typedef {[label: string, value: string]} Fact */

const gauges = createGauges();
const showFacts = keyed(byId("facts"), (/** @type {Fact} */ [label]) => label, createFact);
const showOtherUrls = keyed(byId("urls"), (/** @type {string} */ url) => url, createLink);

byId("gauges").append(...gauges.roots);

/** @param {Board} board @param {Target} chosen @param {Task} task */
export function showDetail(board, chosen, task) {
  setText(byId("name"), task.name);
  setText(byId("state"), stateName(task));
  byId("state").dataset.tone = tone(task);
  setLink(byId("url"), task.url);
  const otherUrls = (task.urls ?? []).filter((url) => url !== task.url);
  showOtherUrls(task.named_url ? [task.named_url, ...otherUrls] : otherUrls);
  setText(byId("description"), task.description ?? "");
  setText(byId("command"), task.command);
  setText(byId("note"), noteOn(task));
  showFacts(factsOf(task, chosen.project, board.home));
  gauges.update(usageOf(chosen.project, task));
  showActions(chosen, task, !board.read_only);
}

/** @param {Task} task */
function noteOn({ waiting_for, reason, staleness, unmeasured }) {
  const gap = unmeasured && `its problems, CPU and memory are not known: ${unmeasured}`;
  const notes = [waiting_for && `waiting for ${waiting_for}`, reason, staleness && `stale: ${staleness}`, gap];
  return notes.flatMap((note) => (note ? [sentence(note)] : [])).join(" ");
}

/** @param {Task} task @param {string} project @param {string | null} home @returns {Fact[]} */
function factsOf(task, project, home) {
  const { alive, started_at, ended_at, cwd } = task;
  const folder = cwd.startsWith(`${project}/`) ? cwd.slice(project.length + 1) : shortPath(cwd, home);
  const facts = {
    Kind: task.kind,
    Uptime: alive && started_at && age(started_at),
    Ended: ended_at && `${age(ended_at)} ago`,
    Took: started_at && ended_at && duration(Date.parse(ended_at) - Date.parse(started_at)),
    "Exit code": task.exit_code?.toString(),
    Signal: task.signal,
    Ports: task.ports?.join(", "),
    PID: alive && task.pid,
    Run: task.run,
    Restarts: task.restarts,
    Host: task.host,
    Folder: cwd !== project && folder,
  };
  return Object.entries(facts).flatMap(([label, value]) => (value ? [[label, String(value)]] : []));
}

function createFact() {
  const [term, definition] = [element("dt"), element("dd")];
  return {
    root: element("div", "", term, definition),
    /** @param {Fact} fact */
    update([label, value]) {
      setText(term, label);
      setText(definition, value);
    },
  };
}

function createLink() {
  const root = Object.assign(element("a", "url"), { target: "_blank", rel: "noopener noreferrer" });
  return { root, update: (/** @type {string} */ url) => setLink(root, url) };
}
