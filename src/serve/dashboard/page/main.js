// Connects the page to the server's board, and decides which view shows.

import { session } from "./api.js";
import { showDetail } from "./detail.js";
import { byId, say, setText } from "./dom.js";
import { openStream } from "./events.js";
import { needsAttention, sentence, setServerTime } from "./format.js";
import { listenForKeys } from "./keys.js";
import { showList } from "./list.js";
import { showLog } from "./log.js";
import { addressOf, chosenTarget } from "./route.js";
import { followLink, forgetToken, listenForSignIn } from "./sign-in.js";
import { noteUsage } from "./usage.js";

/** @import { Board, Failure, Refusal } from "./api.js" */

const narrow = matchMedia("(width <= 760px)");

/** @type {Board | null} */
let board = null;
/** Why the board may be out of date. */
let trouble = "";
/** @type {(() => void) | null} */
let unsubscribe = null;

listenForKeys();
listenForSignIn(connect);
addEventListener("hashchange", async () => ((await followLink()) ? connect() : render()));
narrow.addEventListener("change", render);
// A browser allows a host six connections, which tabs in the background must not use up.
document.addEventListener("visibilitychange", connect);
// Uptimes stand still while nobody can vouch for them.
setInterval(() => unsubscribe && !trouble && render(), 1000);
followLink().then(connect);

function connect() {
  unsubscribe?.();
  unsubscribe = session.token() && !document.hidden ? openStream(receive, fail) : null;
  if (!session.token()) [board, trouble] = [null, ""];
  render();
}

/** @param {Board | Failure} message */
function receive(message) {
  if ("error" in message) {
    trouble = sentence(`the tasks cannot be read: ${message.error.message}`);
  } else {
    [board, trouble] = [message, ""];
    setServerTime(message.now);
  }
  render();
}

/** @param {Refusal} refusal */
function fail({ status, message }) {
  if (status === 401) {
    forgetToken(message);
    return connect();
  }
  trouble = `${sentence(message)} Reconnecting…${status ? "" : " Tasks do not depend on it."}`;
  render();
}

function render() {
  const isSignedIn = Boolean(session.token());
  byId("sign-in").hidden = isSignedIn;
  byId("sign-out").hidden = byId("show-keys").hidden = !isSignedIn;
  byId("sign-out").title = board ? `Signed in as ${board.holder}` : "";
  byId("read-only").hidden = !board?.read_only;
  byId("read-only").title = sentence(board?.read_only ?? "");
  byId("empty").hidden = board?.projects.length !== 0;
  byId("board").hidden = !board?.projects.length;
  document.body.classList.toggle("offline", Boolean(trouble));
  say(byId("banner"), trouble || board?.hint);
  renderSummary();
  if (board) renderBoard(board);
  else showLog(null, false);
}

function renderSummary() {
  const tasks = board?.projects.flatMap((project) => project.tasks) ?? [];
  const [alive, ailing] = [tasks.filter((task) => task.alive).length, tasks.filter(needsAttention).length];
  const attention = ailing ? ` · ${ailing} ${ailing === 1 ? "needs" : "need"} attention` : "";
  setText(byId("summary"), tasks.length ? `${alive} alive${attention}` : "");
}

/** @param {Board} board */
function renderBoard(board) {
  const entries = board.projects.flatMap(({ path, tasks }) =>
    tasks.map((task) => ({ task, target: { project: path, name: task.name } })),
  );
  // Where there is room for a task, one is chosen; and stays so, however the list changes.
  const first = entries.find(({ task }) => task.alive) ?? entries[0];
  if (!chosenTarget() && first && !narrow.matches && !location.hash.includes("code=")) {
    history.replaceState(null, "", addressOf(first.target));
  }
  const chosen = chosenTarget();
  const current = entries.find(({ target }) => chosen && addressOf(target) === addressOf(chosen));
  byId("board").classList.toggle("chosen", Boolean(chosen));
  byId("detail").hidden = !current;
  byId("missing").hidden = !chosen || Boolean(current);
  document.title = current ? `${current.task.name} · taskward` : "taskward";
  if (!trouble) noteUsage(board);
  showList(board, current?.task);
  if (current) showDetail(board, current.target, current.task);
  showLog(current?.target ?? null, Boolean(current?.task.run));
}
