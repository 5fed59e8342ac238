// The output pane: its stream, and search, follow and pause.

import { byId, inputById, say, setText } from "./dom.js";
import { followOutput } from "./events.js";
import { counted, sentence } from "./format.js";
import { clearLines, countLines, drawQueued, queueLines, searchLines } from "./lines.js";
import { addressOf } from "./route.js";

/** @import { Batch, Failure, Target } from "./api.js" */

const [output, search] = [byId("output"), inputById("search")];
const [follow, pause, times] = ["follow", "pause", "times"].map(byId);

/** @type {{ target: Target, hasRun: boolean } | null} */
let source = null;
/** Where to go on after a pause or a lost connection. Empty until the first batch. */
let cursor = "";
let failure = "";
/** @type {string | null} */
let unfinished = null;
/** What a program that uses the whole screen has on it. */
let screen = "";
let nextFrame = 0;
/** Where the pane was when it was last known to be at its end. */
let followedTop = 0;

const isOn = (/** @type {HTMLElement} */ button) => button.ariaPressed === "true";

onToggle(follow, refresh);
onToggle(pause, connect);
onToggle(times, () => {
  output.classList.toggle("timed", isOn(times));
  refresh();
});
search.addEventListener("input", () => {
  searchLines(search.value);
  refresh();
});
// Scrolling up lets go of the end, and scrolling down to it takes hold again.
output.addEventListener("scroll", () => {
  const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 4;
  if (!isAtEnd && output.scrollTop < followedTop) follow.ariaPressed = "false";
  else if (isAtEnd && output.scrollTop > followedTop) follow.ariaPressed = "true";
  followedTop = output.scrollTop;
});
new ResizeObserver(refresh).observe(output);

/** Shows all lines again. */
export function clearSearch() {
  if (!search.value) return;
  searchLines((search.value = ""));
  refresh();
}

/** @param {Target | null} target @param {boolean} hasRun */
export function showLog(target, hasRun) {
  const isSame = (target && addressOf(target)) === (source && addressOf(source.target));
  if (isSame && (!source || source.hasRun === hasRun)) return;
  source = target && { target, hasRun };
  [cursor, failure, screen, search.value] = ["", "", "", ""];
  [follow.ariaPressed, pause.ariaPressed] = ["true", "false"];
  clearLines();
  searchLines("");
  say(byId("unfinished"), (unfinished = null));
  connect();
}

function connect() {
  const target = source?.hasRun && !isOn(pause) ? source.target : null;
  followOutput(target && { place: () => ({ ...target, cursor: cursor || undefined }), receive });
  refresh();
}

/** @param {Batch | Failure} batch */
function receive(batch) {
  if ("error" in batch) {
    failure = sentence(batch.error.message);
    return refresh();
  }
  [cursor, failure, unfinished] = [batch.cursor, "", batch.unfinished];
  screen = batch.screen?.join("\n") ?? "";
  queueLines(batch);
  nextFrame ||= requestAnimationFrame(drawFrame);
}

function drawFrame() {
  nextFrame = drawQueued() ? requestAnimationFrame(drawFrame) : 0;
  say(byId("unfinished"), nextFrame ? null : unfinished);
  refresh();
}

function refresh() {
  const { held, shown } = countLines();
  // A search goes through the lines, which hold each row that has appeared.
  say(byId("screen"), search.value ? null : screen);
  const matches = search.value && `${shown.toLocaleString()} of the last ${counted(held, "line")}`;
  setText(byId("found"), [isOn(pause) && "Paused", matches].filter(Boolean).join(" · "));
  say(byId("silence"), shown || !byId("unfinished").hidden ? null : explainSilence(held));
  if (isOn(follow) && byId("screen").hidden) {
    output.scrollTop = output.scrollHeight;
    followedTop = output.scrollTop;
  }
}

/** @param {number} held */
function explainSilence(held) {
  if (!source?.hasRun) return "This task has not been started.";
  if (held) return "No line matches.";
  return failure || (nextFrame || !cursor ? null : "No output.");
}

/** @param {HTMLElement} button @param {() => void} changed */
function onToggle(button, changed) {
  button.addEventListener("click", () => {
    button.ariaPressed = String(!isOn(button));
    changed();
  });
}
