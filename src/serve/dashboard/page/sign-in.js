// Getting a token, by a link or by pasting one, and giving it up.

import { Refusal, post, session } from "./api.js";
import { byId, inputById, say } from "./dom.js";
import { sentence } from "./format.js";
import { takeCode } from "./route.js";

const error = byId("sign-in-error");

/** @param {() => void} changed Called when the person has signed in or out. */
export function listenForSignIn(changed) {
  byId("token-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const field = inputById("token");
    const token = field.value.trim();
    if (!/^tw_\w+$/.test(token)) return say(error, "That is not a token: they begin with tw_.");
    session.begin(token);
    field.value = "";
    say(error, null);
    changed();
  });
  byId("sign-out").addEventListener("click", async () => {
    // Once it has worked, the answer is that the token is revoked.
    const refusal = await post("/api/sign-out").then(() => null, Refusal.from);
    const hasFailed = refusal && refusal.status !== 401;
    forgetToken(hasFailed ? `the token is forgotten here, but not revoked: ${refusal.message}` : "");
    changed();
  });
  // Another tab has signed in or out.
  addEventListener("storage", changed);
}

/** Exchanges the code in the address for a token, and tells whether there was one. */
export async function followLink() {
  const code = takeCode();
  if (!code) return false;
  try {
    const answer = await (await post("/api/sign-in", { token: code })).json();
    const earlier = session.token();
    session.begin(answer.token);
    if (earlier) post("/api/sign-out", { token: earlier }).catch(() => {});
  } catch (cause) {
    say(error, sentence(Refusal.from(cause).message));
  }
  return true;
}

/** @param {string} reason */
export function forgetToken(reason) {
  session.end();
  say(error, reason && sentence(reason));
}
