// Numbers, times and states, in words.

/** @import { Task } from "./api.js" */

let clockOffset = 0;

/** Ages are counted on the server's clock. @param {number} now */
export function setServerTime(now) {
  clockOffset = now - Date.now();
}

/** How long ago `time` was. @param {string} time */
export function age(time) {
  return duration(Date.now() + clockOffset - Date.parse(time));
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  const [minutes, hours, days] = [60, 3600, 86_400].map((unit) => Math.floor(seconds / unit));
  if (days) return `${days}d ${hours % 24}h`;
  if (hours) return `${hours}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  const size = count / 1024 ** power;
  return `${size.toFixed(power && size < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} value */
export const percent = (value) => `${value.toFixed(value > 0 && value < 10 ? 1 : 0)}%`;

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** The server's messages are clauses. @param {string} clause */
export const sentence = (clause) => clause.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");

/** @param {string} path @param {string | null} home */
export const shortPath = (path, home) => (home && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path);

/** @param {Task} task */
export const stateName = ({ state }) => (state === "declared" ? "not started" : state.replace("_", " "));

/** @param {Task} task */
export function tone({ state }) {
  if (["ready", "running"].includes(state)) return "good";
  if (["queued", "starting", "stopping", "backoff"].includes(state)) return "busy";
  return ["failed", "unhealthy", "timed_out", "lost"].includes(state) ? "bad" : "idle";
}

/** @param {Task} task */
export const needsAttention = (task) => tone(task) === "bad" || task.problems.length > 0;
