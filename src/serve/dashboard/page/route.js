// The chosen task is in the address, so that Back, reload and bookmarks work.

/** @import { Target } from "./api.js" */

const fragment = () => new URLSearchParams(location.hash.slice(1));

/** @returns {Target | null} */
export function chosenTarget() {
  const [project, name] = [fragment().get("project"), fragment().get("name")];
  return project && name ? { project, name } : null;
}

/** @param {Target} target */
export const addressOf = ({ project, name }) => `#${new URLSearchParams({ project, name })}`;

/** The code of a sign-in link, which is taken out of the address and the history. */
export function takeCode() {
  const code = fragment().get("code");
  if (code) history.replaceState(null, "", location.pathname);
  return code;
}
