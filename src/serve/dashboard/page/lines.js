// The lines that the page holds: a bounded number, drawn in blocks that are laid out apart.

import { byId, element } from "./dom.js";
import { bytes, counted } from "./format.js";
import { draw, parse } from "./styles.js";

/** @import { Batch } from "./api.js" */
/** @import { Run } from "./styles.js" */
/** @typedef {{ runs: Run[], text: string, isStderr: boolean, at: number }} Line */
/** @typedef {{ root: HTMLElement, entries: (Line | string)[], size: number }} Block A string is a divider. */

const BLOCK_ENTRIES = 100;
const MOST_BLOCKS = 50;
/** In characters, for output whose lines are long. */
const LARGEST_BLOCK = 20_000;

/** So that a slow browser still answers between frames. */
const ENTRIES_PER_FRAME = 100;
const LONGEST_QUEUE = 3000;

const container = byId("lines");
/** @type {Block[]} */
let blocks = [];
/** What has come and is not drawn yet. @type {(Line | string)[]} */
let queue = [];
/** The lines that were dropped from the front of the queue. */
let dropped = 0;
/** @type {RegExp | null} */
let sought = null;
/** @type {number | null | undefined} */
let lastRun;

export function clearLines() {
  [blocks, queue, dropped, lastRun] = [[], [], 0, undefined];
  container.replaceChildren();
}

/** @param {Batch} batch */
export function queueLines({ skipped_bytes, redrawn, lines }) {
  removeLast(redrawn.stdout, false);
  removeLast(redrawn.stderr, true);
  if (skipped_bytes) queue.push(gap(bytes(skipped_bytes)));
  for (const [raw, isStderr, at, run] of lines) {
    if (run && lastRun !== undefined && run !== lastRun) queue.push(`run ${run}`);
    lastRun = run;
    const runs = parse(raw);
    queue.push({ runs, text: runs.map((it) => it.text).join(""), isStderr, at });
  }
  dropped += queue.splice(0, Math.max(0, queue.length - LONGEST_QUEUE)).filter(isLine).length;
}

/** Draws one frame's share of the queue, or all of it into an empty pane. Tells whether more waits. */
export function drawQueued() {
  const due = queue.splice(0, blocks.length ? ENTRIES_PER_FRAME : queue.length);
  if (dropped) add(gap(`at least ${counted(dropped, "line")}`));
  dropped = 0;
  due.forEach(add);
  for (const { root } of blocks.splice(0, Math.max(0, blocks.length - MOST_BLOCKS))) root.remove();
  return queue.length > 0;
}

/** Shows only the lines that hold `text`, in any case. @param {string} text */
export function searchLines(text) {
  sought = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu") : null;
  for (const { root, entries } of blocks) root.replaceChildren(...entries.flatMap(drawEntry));
}

export function countLines() {
  const held = blocks.flatMap((block) => block.entries).filter(isLine);
  return { held: held.length, shown: sought ? container.querySelectorAll(".line").length : held.length };
}

/** @param {Line | string} entry */
const isLine = (entry) => typeof entry !== "string";

/** @param {string} amount */
const gap = (amount) => `${amount} skipped; taskward logs reads the whole log`;

/** Removes the last lines of one stream, which the task has drawn over. @param {number} count @param {boolean} isStderr */
function removeLast(count, isStderr) {
  /** Tells whether it removed any. @param {(Line | string)[]} entries */
  const removeFrom = (entries) => {
    const before = count;
    for (let index = entries.length - 1; index >= 0 && count > 0; index--) {
      const entry = entries[index];
      if (isLine(entry) && entry.isStderr === isStderr) count -= entries.splice(index, 1).length;
    }
    return count < before;
  };
  removeFrom(queue);
  for (const block of blocks.toReversed()) {
    if (!removeFrom(block.entries)) continue;
    block.size = block.entries.filter(isLine).reduce((size, line) => size + line.text.length, 0);
    block.root.replaceChildren(...block.entries.flatMap(drawEntry));
  }
  while (blocks.at(-1)?.entries.length === 0) blocks.pop()?.root.remove();
}

/** @param {Line | string} entry */
function add(entry) {
  let block = blocks.at(-1);
  if (!block || block.entries.length >= BLOCK_ENTRIES || block.size >= LARGEST_BLOCK) {
    block = { root: container.appendChild(element("div", "block")), entries: [], size: 0 };
    blocks.push(block);
  }
  block.entries.push(entry);
  block.size += typeof entry === "string" ? 0 : entry.text.length;
  block.root.append(...drawEntry(entry));
}

/** @param {Line | string} entry */
function drawEntry(entry) {
  if (typeof entry === "string") return [element("div", "divider", entry)];
  const found = sought ? [...entry.text.matchAll(sought)] : [];
  if (sought && found.length === 0) return [];
  const parts = draw(entry.runs, found.map((it) => [it.index, it.index + it[0].length]));
  const line = element("div", entry.isStderr ? "line stderr" : "line", ...parts);
  line.dataset.time = new Date(entry.at).toTimeString().slice(0, 8);
  return [line];
}
