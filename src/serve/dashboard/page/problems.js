// A list of problems, each with its place in the source.

import { element, keyed, say, setText } from "./dom.js";

/** @import { Problem } from "./api.js" */

/** Tells one problem from another. @param {Problem} problem */
export const keyOf = (problem) => placeOf(problem) + problem.message;

/** Gives the function that fills `list`. @param {HTMLElement} list */
export const problemList = (list) => keyed(list, keyOf, createProblem);

function createProblem() {
  const [place, message, count] = [element("code"), element("span"), element("span", "muted")];
  return {
    root: element("li", "", place, message, count),
    /** @param {Problem} problem */
    update(problem) {
      say(place, placeOf(problem));
      setText(message, problem.message);
      say(count, problem.count > 1 ? `×${problem.count}` : null);
    },
  };
}

/** @param {Problem} problem */
function placeOf({ file, line, column }) {
  return file ? [file, line, column].filter((part) => part !== undefined).join(":") : "";
}
