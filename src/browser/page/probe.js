// Runs in each page before its own scripts, and tells `settling.rs` how the page stands.
import { DEV_TOOLS, ERROR_SCREENS, FORWARDED_LOG, STILL_STARTING } from "./frameworks.js";

// A timer up to this many milliseconds is taken to be a part of loading.
const SHORT_DELAY = 500;
const PAINTED = "img, svg, canvas, video, audio, iframe, embed, object, input, textarea, select";

const { setTimeout, clearTimeout, requestIdleCallback } = window;
const now = performance.now.bind(performance);

/** @type {Map<number, {due: number, key: string}>} */
const timers = new Map();
// A timer that is set again after it has fired is polling or animating, and is not waited for.
const fired = new Set();

function forgetFiredTimers() {
  for (const [id, { due, key }] of timers) {
    if (due > now()) continue;
    fired.add(key);
    timers.delete(id);
  }
}

// A proxy keeps the function looking native, and the callback's stack has no frame of ours.
window.setTimeout = new Proxy(setTimeout, {
  apply(target, _, args) {
    const id = Reflect.apply(target, window, args);
    const [callback, delay] = args;
    if (delay > 0 && delay <= SHORT_DELAY) {
      forgetFiredTimers();
      const key = `${delay} ${String(callback).slice(0, 200)}`;
      if (!fired.has(key)) timers.set(id, { due: now() + Number(delay), key });
    }
    return id;
  },
});
window.clearTimeout = new Proxy(clearTimeout, {
  apply(target, _, args) {
    forgetFiredTimers();
    timers.delete(args[0]);
    return Reflect.apply(target, window, args);
  },
});

// In the log, what this browser has dismissed would look like an error in a person's browser.
WebSocket.prototype.send = new Proxy(WebSocket.prototype.send, {
  apply(target, socket, args) {
    const isLog = typeof args[0] === "string" && FORWARDED_LOG.test(args[0]);
    return isLog ? undefined : Reflect.apply(target, socket, args);
  },
});

/** @type {(node: Node) => boolean} */
const hasContent = (node) => {
  if (node instanceof Text) {
    const range = new Range();
    range.selectNode(node);
    return node.data.trim() !== "" && range.getClientRects().length > 0;
  }
  if (!(node instanceof Element) || node.matches(DEV_TOOLS)) return false;
  if (node.matches(PAINTED)) {
    const { width, height } = node.getBoundingClientRect();
    return width > 1 && height > 1;
  }
  return [...node.childNodes, ...(node.shadowRoot?.childNodes ?? [])].some(hasContent);
};

/**
 * The first answer in a table. A row may throw on a page that is not what it expects.
 *
 * @template T
 * @param {Record<string, () => T>} table
 */
function firstOf(table) {
  for (const row of Object.values(table)) {
    try {
      const answer = row();
      if (answer) return answer;
    } catch {
      continue;
    }
  }
  return null;
}

/** @param {IdleDeadline} idle */
function look(idle) {
  forgetFiredTimers();
  const overlay = firstOf(ERROR_SCREENS);
  return {
    isIdle: !idle.didTimeout,
    hasTimers: timers.size > 0,
    isStarting: !!firstOf(STILL_STARTING),
    isBlank: !hasContent(document.body ?? document.documentElement),
    overlay,
  };
}

Object.defineProperty(window, Symbol.for("taskward"), {
  value: async () => look(await new Promise((done) => requestIdleCallback(done, { timeout: 200 }))),
});
