// Making and updating elements. Strings only ever become text nodes.

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {(Node | string)[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Leaves unchanged text alone, so that a selection in it lasts.
 * @param {HTMLElement} target @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * Shows `text`, or hides the element if there is none.
 * @param {HTMLElement} target @param {string | null | undefined} text
 */
export function say(target, text) {
  setText(target, text ?? "");
  target.hidden = !text;
}

/**
 * A task chose its URL, so nothing but http and https becomes a link.
 * @param {HTMLElement} anchor @param {string | undefined} url
 */
export function setLink(anchor, url) {
  const safe = url && /^https?:\/\//i.test(url) ? url : "";
  say(anchor, safe.replace(/^http:\/\/|\/$/g, ""));
  anchor.setAttribute("href", safe);
}

/**
 * Keeps one child of `parent` for each item. Those that stay are updated in place, and so keep
 * their focus.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} keyOf
 * @param {() => { root: HTMLElement, update: (item: Item) => void }} create
 * @returns {(items: Item[]) => void}
 */
export function keyed(parent, keyOf, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  const views = new Map();
  return (items) => {
    const wanted = new Map(items.map((item) => [keyOf(item), item]));
    for (const [key, view] of views) {
      if (!wanted.has(key) && views.delete(key)) view.root.remove();
    }
    [...wanted].forEach(([key, item], index) => {
      const view = views.get(key) ?? create();
      views.set(key, view);
      view.update(item);
      const occupant = parent.children[index] ?? null;
      if (occupant !== view.root) parent.insertBefore(view.root, occupant);
    });
  };
}
