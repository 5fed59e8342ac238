// The page's one stream, which carries the board and the output of one task.

import { post, subscribe } from "./api.js";

/** @import { Batch, Board, Failure, Refusal, Target } from "./api.js" */
/** @typedef {{ stream: string } | { board: Board | Failure } | { number: number, output: Batch | Failure }} Message */
/** @typedef {{ place: () => Target & { cursor?: string }, receive: (output: Batch | Failure) => void }} Follower */

const RETRY_MS = 2000;

/** The server's name for the stream. Empty while there is none. */
let stream = "";
/** @type {Follower | null} */
let follower = null;
/** Counts the choices of output, so that what was sent for an earlier one is known. */
let number = 0;
let retry = 0;

/**
 * @param {(board: Board | Failure) => void} receive
 * @param {(refusal: Refusal) => void} fail
 * @returns {() => void} Closes the stream.
 */
export function openStream(receive, fail) {
  /** @param {Message} message */
  const sort = (message) => {
    if ("board" in message) return receive(message.board);
    if ("stream" in message) {
      stream = message.stream;
      if (follower) sendChoice();
    } else if (message.number === number) {
      follower?.receive(message.output);
      if ("error" in message.output) chooseAgainSoon();
    }
  };
  const close = subscribe("/api/events", sort, fail);
  return () => {
    stream = "";
    close();
  };
}

/** Has the stream carry a task's output from now on, or none. @param {Follower | null} next */
export function followOutput(next) {
  if (!next && !follower) return;
  follower = next;
  sendChoice();
}

function sendChoice() {
  clearTimeout(retry);
  const sent = ++number;
  if (!stream) return;
  post("/api/follow", { body: { stream, number, output: follower?.place() } }).catch(() => {
    if (sent === number) chooseAgainSoon();
  });
}

function chooseAgainSoon() {
  clearTimeout(retry);
  retry = setTimeout(sendChoice, RETRY_MS);
}
