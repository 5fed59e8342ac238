// What frameworks show when they have caught an error, and how to tell that one is still starting.

/**
 * @typedef {object} Shown
 * @property {string} message
 * @property {string} [location] Such as `src/a.js:1:2`.
 * @property {string} [stack]
 * @property {boolean} [mayBeStale]
 * @property {boolean} [isVague]
 */

/** @type {any} */
const globals = globalThis;

const WEBPACK_OVERLAY = "#webpack-dev-server-client-overlay, #webpack-dev-middleware-hot-overlay";

/** @type {(root: ParentNode | null | undefined, selector: string) => string} */
const textIn = (root, selector) => root?.querySelector(selector)?.textContent?.trim() ?? "";

/** @param {string} selector */
const shadowOf = (selector) => document.querySelector(selector)?.shadowRoot;

/** @param {string} text */
const firstLocation = (text) => /[^\s([]+\.\w+:\d+:\d+/.exec(text)?.[0];

const streamlitState = () =>
  document.querySelector("[data-testid=stApp]")?.getAttribute("data-test-script-state");

/** A Streamlit script may loop for ever to keep its page up to date. */
const LONGEST_SCRIPT_MS = 10_000;

/** @type {Record<string, () => Shown | false | null | undefined>} */
export const ERROR_SCREENS = {
  // SvelteKit and Angular use it too. Vite keeps an error for the next page that connects.
  vite() {
    const root = shadowOf("vite-error-overlay");
    const message = textIn(root, ".message-body");
    const location = firstLocation(message);
    const file = textIn(root, ".file");
    const isExact = /:\d+$/.test(file) || !location;
    return !!message && { message, location: isExact ? file : location, mayBeStale: true };
  },
  astro() {
    const root = shadowOf("vite-error-overlay");
    const message = textIn(root, "#message-content");
    const [location, stack] = [textIn(root, "#code h2"), textIn(root, "#stack-content")];
    return !!message && { message, location, stack, mayBeStale: true };
  },
  // The same dialog also echoes `console.error` and gives advice, under other labels.
  next() {
    const root = shadowOf("nextjs-portal");
    const label = textIn(root, "#nextjs__container_errors_label");
    if (!/^(Build|Runtime|Recoverable) /.test(label)) return null;
    const source = textIn(root, "[data-nextjs-terminal], [data-nextjs-codeframe]");
    const [, file, line, column] = /^(.+?\.\w+) ?[(:](\d+):(\d+)/.exec(source) ?? [];
    const message = textIn(root, "#nextjs__container_errors_desc") || label;
    return { message, location: file && `${file}:${line}:${column}` };
  },
  nuxt() {
    const error = globals.useNuxtApp?.().payload.error;
    const isFault = error && (error.statusCode ?? error.status ?? 500) >= 500;
    if (!isFault) return null;
    // A stack from the server counts the lines of compiled code, for which a page has no map.
    const [message, stack] = [String(error.message), String(error.stack)];
    if (stack.includes(location.origin)) return { message, stack };
    return { message, location: /\((\/(?!.*node_modules).+):\d+:\d+\)/.exec(stack)?.[1] };
  },
  // It also lists warnings, and repeats uncaught exceptions, those of third parties too.
  webpack() {
    const frame = document.querySelector(WEBPACK_OVERLAY);
    const text = (frame instanceof HTMLIFrameElement && frame.contentDocument?.body.innerText) || "";
    const [, error] = text.split(/^ERROR(?: in)?/m);
    if (!error || text.includes("Uncaught runtime error")) return null;
    const [, file, line, column] = /^ (\S+\.\w+)(?: (\d+):(\d+))?/.exec(error) ?? [];
    const lines = error.split("\n").slice(file ? 1 : 0);
    const message = lines.find((it) => /[a-z]/.test(it) && !it.startsWith("Module build failed"));
    return !!message && { message, location: line ? `${file}:${line}:${+column + 1}` : file };
  },
  svelteKit() {
    const isDefault = globals.__sveltekit_dev && /^5\d\d$/.test(textIn(document, "h1"));
    const message = `${textIn(document, "h1")} ${textIn(document, "h1 + p")}`;
    return isDefault && { message, isVague: true };
  },
  reactRouter() {
    const titles = ["Unexpected Application Error!", "Application Error"];
    const headings = [...document.querySelectorAll("h1, h2")];
    const screen = headings.find((it) => titles.includes(it.textContent ?? ""))?.parentElement;
    const stack = textIn(screen, "pre");
    return !!stack && { message: textIn(screen, "h3") || stack, stack };
  },
  // It runs the script on the server, and sends an exception over a WebSocket as part of the page.
  streamlit() {
    const message =
      streamlitState() === "compilationError"
        ? textIn(document, "[role=dialog] pre").split("\n").at(-1)
        : textIn(document, "[data-testid=stAlertContentError] [data-testid=stExceptionMessage]");
    return !!message && { message };
  },
};

/**
 * A page from the server looks finished, and may sit idle, before its framework has run it.
 *
 * @type {Record<string, () => unknown>}
 */
export const STILL_STARTING = {
  next() {
    if (!globals.__next_f && !globals.__NEXT_DATA__) return false;
    if (!document.querySelector("script[src*='/_next/']")) return false;
    /** @type {any} */
    const container = globals.__next_f ? document : document.getElementById("__next");
    const key = Object.keys(container).find((it) => it.startsWith("__reactContainer"));
    const state = key && container[key].stateNode.current.memoizedState;
    return !state || state.isDehydrated || !state.element;
  },
  nuxt: () => globals.useNuxtApp?.().isHydrating,
  astro: () => document.querySelector("astro-island[ssr]:is([client=load], [client=only])"),
  streamlit() {
    const state = streamlitState();
    return state === "initial" || (state === "running" && performance.now() < LONGEST_SCRIPT_MS);
  },
};

// Elements that dev servers add to every page.
export const DEV_TOOLS = `nextjs-portal, next-route-announcer, vite-error-overlay,
  astro-dev-toolbar, nuxt-error-overlay, #nuxt-devtools-container, #__vue-devtools-container__,
  #svelte-announcer, #djDebug, ${WEBPACK_OVERLAY}`;

// The messages by which Vite and Next copy a page's errors to the server's log.
export const FORWARDED_LOG = /^\{[^{]*"event":"(vite:forward-console|browser-logs)"/;
