// A task's processor and memory use: the latest values, and small charts of those before.

import { element, setText } from "./dom.js";
import { bytes, percent } from "./format.js";

/** @import { Usage } from "./api.js" */

const SVG = "http://www.w3.org/2000/svg";
/** A short history is spread as if it had this many samples, and grows from the right. */
const FEWEST_STEPS = 12;
/** The chart's top is at least this, so that an idle task's jitter looks idle. */
const LOWEST_CPU_CEILING = 25;

export function createGauges() {
  const cpu = createGauge("cpu", "CPU", percent, LOWEST_CPU_CEILING);
  const memory = createGauge("memory", "Memory", bytes, 1);
  return {
    roots: [cpu.root, memory.root],
    /** @param {Usage[]} samples */
    update(samples) {
      cpu.update(samples.map((it) => it.cpu_percent));
      memory.update(samples.map((it) => it.memory_bytes));
    },
  };
}

/**
 * @param {string} kind @param {string} label
 * @param {(value: number) => string} format @param {number} lowestCeiling
 */
function createGauge(kind, label, format, lowestCeiling) {
  const [chart, area, line] = ["svg", "polygon", "polyline"].map((tag) => document.createElementNS(SVG, tag));
  chart.setAttribute("viewBox", "0 0 100 100");
  chart.setAttribute("preserveAspectRatio", "none");
  chart.setAttribute("aria-hidden", "true");
  chart.append(area, line);
  const value = element("span", "value");
  const root = element("div", `gauge ${kind}`, element("span", "label", label), chart, value);

  /** @param {number[]} samples */
  function update(samples) {
    root.hidden = samples.length === 0;
    if (root.hidden) return;
    const peak = Math.max(...samples);
    const ceiling = Math.max(1.15 * peak, lowestCeiling);
    const step = 100 / Math.max(samples.length - 1, FEWEST_STEPS);
    const left = 100 - step * (samples.length - 1);
    const points = samples.map((it, index) => `${left + step * index},${100 - (100 * it) / ceiling}`).join(" ");
    if (line.getAttribute("points") !== points) {
      line.setAttribute("points", points);
      area.setAttribute("points", `${left},100 ${points} 100,100`);
    }
    setText(value, format(samples[samples.length - 1]));
    root.title = `${label}: recently up to ${format(peak)}`;
  }
  return { root, update };
}
