// The controls that act on the chosen task, and what came of them.

import { Refusal, post } from "./api.js";
import { byId, element, inputById, say, setText } from "./dom.js";
import { duration, sentence } from "./format.js";
import { keyOf, problemList } from "./problems.js";
import { addressOf } from "./route.js";

/** @import { Answer, Problem, Target, Task } from "./api.js" */
/**
 * What the page remembers of its actions on one task. A refusal lasts until the task's state
 * changes, and a hint or a verdict until its next run.
 * @typedef {{
 *   unanswered: Set<string>,
 *   refusal?: { text: string, state: string },
 *   hint?: { text: string, run: number },
 *   check?: { answer: Answer, run: number, at: number },
 * }} Outcomes
 */

const ACTIONS = ["check", "start", "restart", "stop"];
/** @type {Record<string, string>} */
const TONES = { ok: "good", broken: "bad", unknown: "busy" };

const input = inputById("input");
const screenshot = Object.assign(element("img"), { id: "screenshot", alt: "The page as the check saw it" });
const showProblems = problemList(byId("problems"));
const showCheckProblems = problemList(byId("check-problems"));

/** @type {{ target: Target, task: Task, mayAct: boolean, outcomes: Outcomes } | null} */
let shown = null;
/** By address, since an answer may come when another task is shown. @type {Map<string, Outcomes>} */
const outcomesOf = new Map();
/** Lines are sent one after another, so that they arrive in order. */
let typing = Promise.resolve();

for (const action of ACTIONS) {
  byId(action).addEventListener("click", (event) => {
    // By the second click of a double click, Restart may have taken the place of Start.
    if (shown && event.detail < 2 && !shown.outcomes.unanswered.has(action)) act(shown, { action });
  });
}
byId("close-check").addEventListener("click", () => {
  delete shown?.outcomes.check;
  render();
});
byId("enlarge").addEventListener("click", () => {
  byId("enlarge").ariaExpanded = String(byId("enlarge").ariaExpanded !== "true");
});
byId("input-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const [receiver, line] = [shown, input.value];
  input.value = "";
  typing = typing.then(async () => {
    const isSent = receiver && (await act(receiver, { action: "input", input: line }));
    if (!isSent && receiver === shown) input.value ||= line;
  });
});

/** @param {Target} target @param {Task} task @param {boolean} mayAct */
export function showActions(target, task, mayAct) {
  const outcomes = outcomesOf.get(addressOf(target)) ?? { unanswered: new Set() };
  outcomesOf.set(addressOf(target), outcomes);
  if (shown?.outcomes === outcomes) Object.assign(shown, { task, mayAct });
  else [shown, input.value] = [{ target, task, mayAct, outcomes }, ""];
  render();
}

/**
 * Tells whether it was done.
 * @param {NonNullable<typeof shown>} on @param {{ action: string, input?: string }} order
 */
async function act(on, order) {
  const { target, outcomes } = on;
  outcomes.refusal = outcomes.hint = undefined;
  if (order.action !== "input") delete outcomes.check;
  outcomes.unanswered.add(order.action);
  render();
  try {
    /** @type {Answer} */
    const answer = await (await post("/api/act", { body: { ...target, ...order } })).json();
    const run = answer.task?.run ?? on.task.run ?? 0;
    if (answer.verdict) outcomes.check = { answer, run, at: Date.now() };
    else outcomes.hint = { text: hintOf(answer), run };
    return true;
  } catch (cause) {
    const what = order.action === "input" ? "send to" : order.action;
    const text = `Could not ${what} ${target.name}: ${Refusal.from(cause).message}`;
    outcomes.refusal = { text, state: stateOf(on.task) };
    return false;
  } finally {
    outcomes.unanswered.delete(order.action);
    render();
  }
}

/** @param {Task} task */
const stateOf = ({ run, state }) => `${run} ${state}`;

/** @param {Answer} answer */
function hintOf({ forced, held_out, hint }) {
  const killed = forced && sentence(`it took SIGKILL${held_out ? ` to end ${held_out.join(", ")}` : ""}`);
  return [killed, hint].filter(Boolean).join(" ");
}

function render() {
  if (!shown) return;
  const { task, mayAct, outcomes } = shown;
  if (outcomes.refusal?.state !== stateOf(task)) delete outcomes.refusal;
  for (const kind of /** @type {const} */ (["hint", "check"])) {
    if ((outcomes[kind]?.run ?? 0) < (task.run ?? 0)) delete outcomes[kind];
  }
  say(byId("refusal"), outcomes.refusal?.text);
  say(byId("hint"), outcomes.hint?.text);
  renderCheck(outcomes.check, task.problems);

  // Stop keeps its place, so that a second click on it never lands on Start.
  const isKept = task.alive || task.state === "backoff";
  byId("actions").hidden = !mayAct;
  byId("start").hidden = isKept;
  byId("restart").hidden = !isKept;
  byId("stop").toggleAttribute("disabled", !isKept);
  byId("check").toggleAttribute("disabled", !task.run);
  for (const action of ACTIONS) byId(action).ariaBusy = String(outcomes.unanswered.has(action));
  byId("input-form").hidden = !mayAct || !task.alive;
}

/** @param {Outcomes["check"]} check @param {Problem[]} current The task's problems now. */
function renderCheck(check, current) {
  const { verdict = "", problems = [], evidence, hint, screenshot: picture } = check?.answer ?? {};
  byId("checked").hidden = !check;
  byId("checked").dataset.tone = TONES[verdict];
  setText(byId("verdict"), verdict);
  setText(byId("checked-at"), check ? `Checked ${duration(Date.now() - check.at)} ago` : "");
  say(byId("evidence"), evidence);
  say(byId("check-hint"), hint);
  showCheckProblems(problems);
  showProblems(current.filter((it) => !problems.map(keyOf).includes(keyOf(it))));
  byId("enlarge").hidden = !picture;
  if (picture && screenshot.src !== picture) byId("enlarge").append(Object.assign(screenshot, { src: picture }));
}
