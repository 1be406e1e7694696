import { recall, remember } from "./dom.js";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// GET, or POST if there is a body. Throws a Refusal if the server answered, anything else if not.
export async function call(path, body, token = recall("token")) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(token && { Authorization: `Bearer ${encodeURI(token)}` }),
    },
    keepalive: Boolean(body),
    signal: AbortSignal.timeout(10_000),
  });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response.json();
}

// Keeps a token unless it is wrong, so that a stale link signs nobody out. Null if nobody could say.
export async function tryToken(token) {
  const verdict = await call("pipelines", undefined, token).then((reply) => reply.unlocked, () => null);
  if (verdict || (verdict === null && !recall("token"))) remember("token", token);
  return verdict;
}

// Runs `step` about once a second while the page is visible. Returns a way to run it at once.
export function repeat(step) {
  let wake = () => {};
  let wanted = false;
  const now = () => {
    wanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", now);
  (async () => {
    for (;;) {
      wanted = false;
      if (!document.hidden) await Promise.resolve().then(step).catch(reportError);
      if (wanted) continue;
      await new Promise((resolve) => {
        wake = resolve;
        setTimeout(resolve, 1000);
      });
    }
  })();
  return now;
}
