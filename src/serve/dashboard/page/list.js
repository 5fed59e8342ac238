// The list of projects and their tasks.

import { byId, element, keyed, say, setLink, setText } from "./dom.js";
import { age, counted, shortPath, stateName, tone } from "./format.js";
import { addressOf } from "./route.js";
import { createGauges } from "./sparkline.js";
import { usageOf } from "./usage.js";

/** @import { Board, Project, Task } from "./api.js" */
/** @typedef {{ project: Project, home: string | null, current: Task | undefined }} Section */
/** @typedef {{ task: Task, project: string, isCurrent: boolean }} Entry */

const list = byId("list");
const showSections = keyed(list, (/** @type {Section} */ it) => it.project.path, createSection);

/** @param {Board} board @param {Task | undefined} current */
export function showList({ projects, home }, current) {
  showSections(projects.map((project) => ({ project, home, current })));
}

/** Chooses the task that is `offset` rows from the current one. @param {number} offset */
export function moveInList(offset) {
  const links = /** @type {HTMLAnchorElement[]} */ ([...list.querySelectorAll(".name")]);
  const next = links[links.findIndex((link) => link.ariaCurrent === "true") + offset];
  if (!next) return;
  // Marked at once, since the next key may come before the address has changed.
  for (const link of links) link.ariaCurrent = String(link === next);
  next.focus();
  location.replace(next.href);
}

function createSection() {
  const [title, place, rows] = [element("b"), element("span"), element("div")];
  const [error, older] = [element("p", "alert"), element("p", "muted")];
  const showRows = keyed(rows, (/** @type {Entry} */ it) => it.task.name, createRow);
  return {
    root: element("section", "project", element("h2", "", title, place), error, rows, older),
    /** @param {Section} section */
    update({ project: { path, label, tasks, config_error, left_out }, home, current }) {
      setText(title, label);
      setText(place, shortPath(path, home));
      place.title = path;
      say(error, config_error?.replace(`${path}/`, ""));
      say(older, left_out ? `and ${counted(left_out, "older ended task")}` : null);
      showRows(tasks.map((task) => ({ task, project: path, isCurrent: task === current })));
    },
  };
}

function createRow() {
  const [name, url, more] = [element("a", "name"), element("a", "url"), element("span", "more")];
  const [state, time, gauges] = [element("b"), element("span"), createGauges()];
  Object.assign(url, { target: "_blank", rel: "noopener noreferrer" });
  const status = element("span", "status", state, " ", time);
  const problem = element("span", "problem");
  const root = element("div", "row", name, status, url, more, problem, ...gauges.roots);
  return {
    root,
    /** @param {Entry} entry */
    update({ task, project, isCurrent }) {
      root.dataset.tone = tone(task);
      root.classList.toggle("ended", !task.alive);
      setText(name, task.name);
      Object.assign(name, { href: addressOf({ project, name: task.name }), ariaCurrent: String(isCurrent) });
      setText(state, stateName(task));
      setText(time, when(task));
      setLink(url, task.url);
      say(more, url.hidden ? (task.description ?? task.command) : null);
      say(problem, task.problems[0]?.message);
      gauges.update(usageOf(project, task));
    },
  };
}

/** @param {Task} task */
function when({ alive, started_at, ended_at }) {
  if (alive && started_at) return age(started_at);
  return ended_at ? `${age(ended_at).split(" ")[0]} ago` : "";
}
