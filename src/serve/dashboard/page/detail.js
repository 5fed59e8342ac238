// The chosen task: its facts and problems, and the controls that act on it.

import { Refusal, post } from "./api.js";
import { byId, element, inputById, keyed, say, setLink, setText } from "./dom.js";
import { age, duration, sentence, shortPath, stateName, tone } from "./format.js";
import { addressOf } from "./route.js";
import { createGauges } from "./sparkline.js";
import { usageOf } from "./usage.js";

/** @import { Board, Problem, Target, Task } from "./api.js" */
/** @typedef {[label: string, value: string]} Fact */

const [actions, refusal, input] = [byId("actions"), byId("refusal"), inputById("input")];
const gauges = createGauges();
const showFacts = keyed(byId("facts"), (/** @type {Fact} */ [label]) => label, createFact);
const showOtherUrls = keyed(byId("urls"), (/** @type {string} */ url) => url, createLink);
const showProblems = keyed(byId("problems"), (/** @type {Problem} */ it) => placeOf(it) + it.message, createProblem);

/** @type {Target | null} */
let target = null;
/** The addresses of the tasks whose last order is still unanswered. */
const busy = new Set();
/** Lines are sent one after another, so that they arrive in order. */
let typing = Promise.resolve();

byId("gauges").append(...gauges.roots);
for (const action of ["start", "restart", "stop"]) {
  byId(action).addEventListener("click", async () => {
    const address = target && addressOf(target);
    if (!target || busy.has(address)) return;
    busy.add(address);
    actions.ariaBusy = "true";
    await act(target, { action });
    busy.delete(address);
    actions.ariaBusy = String(busy.has(addressOf(target)));
  });
}
byId("input-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const [receiver, line] = [target, input.value];
  input.value = "";
  typing = typing.then(async () => {
    const isSent = receiver && (await act(receiver, { action: "input", input: line }));
    if (!isSent && receiver === target) input.value ||= line;
  });
});

/** @param {Board} board @param {Target} chosen @param {Task} task */
export function showDetail(board, chosen, task) {
  if (!target || addressOf(target) !== addressOf(chosen)) {
    target = chosen;
    input.value = "";
    actions.ariaBusy = String(busy.has(addressOf(chosen)));
    say(refusal, null);
  }
  setText(byId("name"), task.name);
  setText(byId("state"), stateName(task));
  byId("state").dataset.tone = tone(task);
  setLink(byId("url"), task.url);
  showOtherUrls((task.urls ?? []).filter((url) => url !== task.url));
  setText(byId("description"), task.description ?? "");
  setText(byId("command"), task.command);
  setText(byId("note"), noteOn(task));
  showFacts(factsOf(task, chosen.project, board.home));
  showProblems(task.problems);
  gauges.update(usageOf(chosen.project, task));

  const isKept = task.alive || task.state === "backoff";
  const mayAct = !board.read_only;
  byId("start").hidden = !mayAct || isKept;
  byId("restart").hidden = byId("stop").hidden = !mayAct || !isKept;
  byId("input-form").hidden = !mayAct || !task.alive;
}

/** Tells whether it was done. @param {Target} on @param {{ action: string, input?: string }} order */
async function act(on, order) {
  say(refusal, null);
  try {
    await post("/api/act", { body: { ...on, ...order } });
    return true;
  } catch (cause) {
    const what = order.action === "input" ? "send to" : order.action;
    say(refusal, `Could not ${what} ${on.name}: ${Refusal.from(cause).message}`);
    return false;
  }
}

/** @param {Task} task */
function noteOn({ waiting_for, reason, staleness, unmeasured }) {
  const gap = unmeasured && `its problems, CPU and memory are not known: ${unmeasured}`;
  const notes = [waiting_for && `waiting for ${waiting_for}`, reason, staleness, gap];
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

function createProblem() {
  const [place, message, count] = [element("code"), element("span"), element("span", "muted")];
  return {
    root: element("li", "", place, message, count),
    /** @param {Problem} problem */
    update(problem) {
      say(place, placeOf(problem));
      setText(message, problem.message);
      say(count, problem.count > 1 ? `×${problem.count}` : null);
    },
  };
}

/** @param {Problem} problem */
function placeOf({ file, line, column }) {
  return file ? [file, line, column].filter((part) => part !== undefined).join(":") : "";
}

function createLink() {
  const root = Object.assign(element("a", "url"), { target: "_blank", rel: "noopener noreferrer" });
  return { root, update: (/** @type {string} */ url) => setLink(root, url) };
}
