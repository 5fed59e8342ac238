// The server's requests and streams, and the shapes of what they carry.

/**
 * @typedef {{ project: string, name: string }} Target
 * @typedef {{ message: string, file?: string, line?: number, column?: number, count: number }} Problem
 * @typedef {{ cpu_percent: number, memory_bytes: number }} Usage
 * @typedef {{
 *   name: string, command: string, cwd: string, alive: boolean, state: string, kind: string,
 *   description?: string, pid?: number, run?: number, exit_code?: number, signal?: string,
 *   reason?: string, waiting_for?: string, url?: string, urls?: string[], ports?: number[],
 *   named_url?: string,
 *   started_at?: string,
 *   ended_at?: string, restarts?: number, stale?: boolean, host?: string,
 *   problems: Problem[], usage: Usage | null, staleness: string | null, unmeasured: string | null,
 * }} Task
 * @typedef {{ path: string, label: string, config_error: string | null, left_out: number, tasks: Task[] }} Project
 * @typedef {{
 *   now: number, holder: string, read_only: string | null, home: string | null,
 *   hint: string | null, projects: Project[],
 * }} Board
 * @typedef {[text: string, isStderr: boolean, at: number, run: number | null]} Row
 * @typedef {{
 *   skipped_bytes: number, redrawn: { stdout: number, stderr: number }, lines: Row[],
 *   screen: string[] | null, unfinished: string | null, cursor: string,
 * }} Batch
 * @typedef {{ error: { message: string } }} Failure
 * @typedef {{
 *   hint?: string | null, task?: Task, forced?: boolean, held_out?: string[],
 *   verdict?: string, problems?: Problem[], evidence?: string, screenshot?: string,
 * }} Answer
 */

const TOKEN_KEY = "taskward.token";
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 3000;
/** The server says something at least every 15 s. */
const SILENCE_MS = 40_000;

export const session = {
  token: () => localStorage.getItem(TOKEN_KEY),
  begin: (/** @type {string} */ token) => localStorage.setItem(TOKEN_KEY, token),
  end: () => localStorage.removeItem(TOKEN_KEY),
};

/** An answer other than success, or with status 0 no answer. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** @param {unknown} cause */
  static from(cause) {
    return cause instanceof Refusal ? cause : new Refusal(0, "the server does not answer");
  }
}

/** @param {string} path @param {{ body?: object, token?: string }} [options] */
export function post(path, { body, token } = {}) {
  return request(path, { method: "POST", body: JSON.stringify(body) }, token);
}

/**
 * Gives each message of a stream to `receive`, and connects again whenever it breaks.
 * @template T
 * @param {string} path
 * @param {(message: T) => void} receive
 * @param {(refusal: Refusal) => void} fail
 * @returns {() => void} Ends it.
 */
export function subscribe(path, receive, fail) {
  const wanted = new AbortController();
  const run = async () => {
    let retry = FIRST_RETRY_MS;
    while (!wanted.signal.aborted) {
      try {
        for await (const message of messages(path, wanted.signal)) {
          if (wanted.signal.aborted) return;
          retry = FIRST_RETRY_MS;
          receive(message);
        }
      } catch (cause) {
        if (!wanted.signal.aborted) fail(Refusal.from(cause));
      }
      await new Promise((resume) => setTimeout(resume, retry));
      retry = Math.min(2 * retry, LONGEST_RETRY_MS);
    }
  };
  run();
  return () => wanted.abort();
}

/**
 * Server-sent events, read by hand because an `EventSource` cannot send a header.
 * @param {string} path @param {AbortSignal} wanted
 */
async function* messages(path, wanted) {
  const connection = new AbortController();
  const awaitSilence = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let watchdog = awaitSilence();
  try {
    const response = await request(path, { signal: AbortSignal.any([wanted, connection.signal]) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let pending = "";
    for (let chunk = await reader?.read(); chunk?.value; chunk = await reader?.read()) {
      clearTimeout(watchdog);
      watchdog = awaitSilence();
      const lines = (pending + chunk.value).split("\n");
      pending = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("data:")) yield JSON.parse(line.slice("data:".length));
      }
    }
  } finally {
    clearTimeout(watchdog);
    connection.abort();
  }
}

/** @param {string} path @param {RequestInit} init */
async function request(path, init, token = session.token()) {
  const response = await fetch(path, { ...init, headers: { Authorization: `Bearer ${token}` } });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(response.status, body?.error?.message ?? `the answer was ${response.status}`);
}
