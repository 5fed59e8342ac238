// Turns a line with SGR sequences into styled text. The server lets no other escape through.

import { element } from "./dom.js";

/** @typedef {{ text: string, codes: number[] }} Run Text in one style. */

const ESCAPE = "\x1b";
const EMPHASES = [1, 2, 3, 4, 9];
const INVERSE = 7;

/**
 * Each sequence states the whole style. The last may have been cut short with its line.
 * @param {string} line @returns {Run[]}
 */
export function parse(line) {
  const [first, ...rest] = line.split(ESCAPE);
  const styled = rest.map((part) => {
    const [sequence, codes] = /^\[?([\d;]*)m?/.exec(part) ?? ["", ""];
    return { text: part.slice(sequence.length), codes: codes.split(";").map(Number) };
  });
  return [{ text: first, codes: [] }, ...styled].filter((run) => run.text);
}

/**
 * @param {Run[]} runs
 * @param {[start: number, end: number][]} marks Stretches of the whole line to highlight, in order.
 */
export function draw(runs, marks) {
  let offset = 0;
  return runs.flatMap(({ text, codes }) => {
    const parts = highlight(text, marks, offset);
    offset += text.length;
    return codes.some(Boolean) ? [applyStyle(element("span", "", ...parts), codes)] : parts;
  });
}

/** @param {string} text @param {[number, number][]} marks @param {number} offset */
function highlight(text, marks, offset) {
  /** @type {(Node | string)[]} */
  const parts = [];
  let done = 0;
  for (const mark of marks) {
    const [start, end] = mark.map((place) => Math.min(Math.max(place - offset, 0), text.length));
    if (start === end) continue;
    parts.push(text.slice(done, start), element("mark", "", text.slice(start, end)));
    done = end;
  }
  return [...parts, text.slice(done)];
}

/** @param {HTMLElement} span @param {number[]} codes */
function applyStyle(span, codes) {
  const rest = [...codes];
  let [ink, paper, isInverse] = ["", "", false];
  for (let code = rest.shift(); code !== undefined; code = rest.shift()) {
    if (EMPHASES.includes(code)) span.classList.add(`sgr-${code}`);
    else if (code === INVERSE) isInverse = true;
    else if (code === 38) ink = takeColour(rest);
    else if (code === 48) paper = takeColour(rest);
    else if (code >= 100) paper = indexed(code - 100 + 8);
    else if (code >= 90) ink = indexed(code - 90 + 8);
    else if (code >= 40) paper = indexed(code - 40);
    else if (code >= 30) ink = indexed(code - 30);
  }
  if (isInverse) paper = ink || "var(--text)";
  const [role, colour] = paper ? ["paper", paper] : ["ink", ink];
  if (colour) {
    span.classList.add(role);
    span.style.setProperty(`--${role}`, colour);
  }
  return span;
}

/** @param {number[]} codes */
function takeColour(codes) {
  return codes.shift() === 5 ? indexed(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3).join(" ")})`;
}

/** One of xterm's 256: the theme's own, then a cube, then greys. @param {number} index */
function indexed(index) {
  if (index < 16) return `var(--ansi-${index === 8 ? 8 : index % 8})`;
  const level = (/** @type {number} */ unit) => [0, 95, 135, 175, 215, 255][Math.floor((index - 16) / unit) % 6];
  const levels = index < 232 ? [36, 6, 1].map(level) : Array(3).fill(8 + 10 * (index - 232));
  return `rgb(${levels.join(" ")})`;
}
