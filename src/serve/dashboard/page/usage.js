// The last two minutes of each live task's processor and memory use.

/** @import { Board, Task, Usage } from "./api.js" */

/** The server tells only of changes, so the latest values are noted at this pace. */
const STEP_MS = 2000;
const MOST_SAMPLES = 60;

/** @type {Map<string, { stepBegan: number, samples: Usage[] }>} */
let histories = new Map();

/** @param {string} project @param {Task} task */
const keyOf = (project, { name, started_at }) => JSON.stringify([project, name, started_at]);

/** Oldest first. @param {string} project @param {Task} task */
export const usageOf = (project, task) => histories.get(keyOf(project, task))?.samples ?? [];

/** To be called at least once in each step, for as long as the board is up to date. @param {Board} board */
export function noteUsage(board) {
  const [earlier, now] = [histories, Date.now()];
  histories = new Map();
  for (const { path, tasks } of board.projects) {
    for (const task of tasks.filter((it) => it.alive)) {
      const history = earlier.get(keyOf(path, task)) ?? { stepBegan: 0, samples: [] };
      histories.set(keyOf(path, task), history);
      if (!task.usage) continue;
      // A hidden page hears nothing, and a chart must not pass that gap off as one step.
      if (now - history.stepBegan > 3 * STEP_MS) history.samples = [];
      if (now - history.stepBegan < STEP_MS) history.samples.pop();
      else history.stepBegan = now;
      history.samples = [...history.samples, task.usage].slice(-MOST_SAMPLES);
    }
  }
}
