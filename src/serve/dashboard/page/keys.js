// Keyboard shortcuts, and the dialog that lists them.

import { byId, element } from "./dom.js";
import { moveInList } from "./list.js";
import { clearSearch } from "./log.js";

const dialog = /** @type {HTMLDialogElement} */ (byId("keys"));

/** A control that is not shown does nothing. @param {string} id */
const press = (id) => () => byId(id).checkVisibility() && byId(id).click();
/** @param {string} id */
const focus = (id) => () => byId(id).focus();

/**
 * Those that act on a task need Shift, so that a stray key stops nothing.
 * @type {[key: string, meaning: string, run: () => void][]}
 */
const SHORTCUTS = [
  ["j", "Next task", () => moveInList(1)],
  ["k", "Previous task", () => moveInList(-1)],
  ["o", "Open its URL", press("url")],
  ["/", "Search the output", focus("search")],
  ["Escape", "Clear the search", clearSearch],
  ["f", "Follow the output", press("follow")],
  ["p", "Pause the output", press("pause")],
  ["t", "Show times", press("times")],
  ["i", "Type a line of input", focus("input")],
  ["C", "Check", press("check")],
  ["S", "Start", press("start")],
  ["R", "Restart", press("restart")],
  ["X", "Stop", press("stop")],
  ["?", "Show these keys", () => dialog.showModal()],
];

export function listenForKeys() {
  for (const [key, meaning] of SHORTCUTS) {
    const label = needsShift(key) ? `Shift ${key}` : key;
    byId("key-list").append(element("dt", "", element("kbd", "", label)), element("dd", "", meaning));
  }
  byId("show-keys").addEventListener("click", () => dialog.showModal());
  byId("close-keys").addEventListener("click", () => dialog.close());
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || dialog.open) return;
    if (event.target instanceof HTMLInputElement) {
      if (event.key !== "Escape") return;
      if (event.target.id === "search") clearSearch();
      return byId("output").focus();
    }
    const [key, , run] = SHORTCUTS.find(([key]) => key === event.key) ?? [];
    if (!key || !run || (needsShift(key) && (event.repeat || !event.shiftKey))) return;
    event.preventDefault();
    run();
  });
}

/** @param {string} key */
function needsShift(key) {
  return /^[A-Z]$/.test(key);
}
