import { Refusal, call, repeat } from "./api.js";
import { bold, byId, element, recall, remember, renderList, setText } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { entry } from "./logs.js";

// A page that nobody is using gives its request back.
const AWAY_AFTER_MS = 120_000;
const KEYS = [..."1234567890"];
const REASONS = new Map([
  ["uncertain", "was unsure"],
  ["random", "drew it at random"],
  ["audit", "checks its accuracy"],
  ["seed", "needs examples for a new tree"],
  ["all", "asks about every row"],
]);

const session = crypto.getRandomValues(new Uint32Array(4)).join("-");
let pipeline = null;
let view = null;
let lastInput = Date.now();
let queue = Promise.resolve();
let messageTimer;

const away = () => document.hidden || Date.now() - lastInput > AWAY_AFTER_MS;

// One call at a time, so that a slow poll cannot put back a row that was just answered.
function send(action, fields = {}) {
  const target = pipeline;
  queue = queue.then(async () => {
    try {
      const reply = await call(`${target}/inbox/${action}`, { session, ...fields });
      if (target === pipeline) show(reply);
    } catch (error) {
      if (error.status === 401) showLocked();
      else if (error instanceof Refusal) say(error.message);
      else if (!["next", "release"].includes(action)) say("No reply from the dashboard. Try again.");
    }
  });
  return queue;
}

function say(text) {
  const node = byId("inbox-message");
  setText(node, text);
  node.hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (node.hidden = true), 6000);
}

// Acts on the row on screen, once: a second press before the next row shows does nothing.
let usedTicket = null;

async function act(action, fields) {
  const ticket = view?.request?.ticket;
  if (!ticket || ticket === usedTicket) return;
  usedTicket = ticket;
  await send(action, { ticket, ...fields });
  usedTicket = null;
}

const answer = (label) => act("answer", { label, by: byId("by").value.trim() || "anonymous" });

function showLocked() {
  view = null;
  for (const id of ["request", "inbox-empty", "pending", "answers"]) byId(id).hidden = true;
  byId("unlock").hidden = false;
}

function show(next) {
  view = next;
  byId("unlock").hidden = true;
  byId("answers").hidden = view.off;
  byId("request").hidden = !view.request;
  byId("inbox-empty").hidden = Boolean(view.request);
  if (view.request) showRequest(view.request, view.classes);
  else showEmpty();
  showPending(view.pending);
  renderList(byId("recent"), view.recent, (answers) =>
    answers.map(({ time, by, label, id }) => entry(time, `${by} answered `, bold(label), ` for ${id}`)));
}

function emptyText() {
  if (view.off) return ["No inbox here", "This pipeline's labels have a format of their own, so the dashboard does not write them."];
  if (view.loading) return ["Reading the requests", "The inbox opens once it knows which are still unanswered."];
  if (!view.open) return ["Nothing to label", "When a learner asks for a label and no oracle answers, the row appears here."];
  if (away()) return ["Paused while you are away", "Move the pointer or press a key to go on."];
  if (view.skipped) return ["Nothing new to label", `You skipped ${plural(view.skipped, "row")}.`];
  return ["Nothing for you just now", "The open requests are with other people, or with the oracle."];
}

function showEmpty() {
  const [title, text] = emptyText();
  setText(byId("inbox-empty").querySelector("h3"), title);
  setText(byId("inbox-empty").querySelector("p"), text);
  byId("unskip").hidden = !view.skipped;
}

function askLine({ learner, reason, prediction, probability }) {
  const why = REASONS.get(reason) ?? `asked (${reason})`;
  const odds = typeof probability === "number" ? ` (${count(100 * probability)}%)` : "";
  const guess = prediction === null ? ["It has no guess yet."] : ["Its guess: ", bold(prediction), odds];
  return element("li", {}, bold(learner), ` ${why}. `, ...guess);
}

function featureLine([name, value]) {
  const shown = value === null ? element("dd", { className: "missing" }, "missing") : element("dd", {}, value);
  return element("div", {}, element("dt", {}, name), shown);
}

// A class that is a digit gets that key if it is free; any other gets the next free one.
function keysOf(classes) {
  const keys = new Map();
  for (const label of classes.slice(0, KEYS.length)) {
    const free = KEYS.filter((key) => !keys.has(key));
    keys.set(free.includes(label) ? label : free[0], label);
  }
  return keys;
}

const place = ([key, label]) => (key === "0" && label === "0" ? -1 : KEYS.indexOf(key));
const byKey = (one, other) => place(one) - place(other);

function showRequest(request, classes) {
  setText(byId("request-id"), request.id);
  setText(byId("request-age"), `${duration(Math.max(request.age, 0))} ago`);
  renderList(byId("asked-by"), request.asked_by, (asks) => asks.map(askLine));
  const more = request.hidden_features ? [["…", `${count(request.hidden_features)} more`]] : [];
  const lines = request.features.length ? [...request.features, ...more] : [["No features", ""]];
  renderList(byId("features"), lines, () => lines.map(featureLine));
  renderList(byId("classes"), classes, () => [...keysOf(classes)].sort(byKey).map(([key, label]) =>
    element("button", { onclick: () => answer(label) }, element("kbd", {}, key), label)));
  renderList(byId("all-classes"), classes, () => classes.map((value) => element("option", { value })));
  byId("class-name").placeholder = classes.length > KEYS.length ? "Other class (N)" : "New class (N)";
}

function showPending(pending) {
  const last = pending.at(-1);
  byId("pending").hidden = !last;
  if (!last) return;
  const progress = {
    held: ` will be sent in ${Math.max(1, Math.ceil(last.in))} s`,
    sending: " is being sent",
    failed: " did not reach Kafka. Trying again.",
  }[last.state];
  renderList(byId("pending-text"), [last.label, last.id, progress], () => [bold(last.label), ` for ${last.id}`, progress]);
  byId("undo").hidden = last.state === "sending";
}

function onKey(event) {
  if (event.target.matches("input")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.id === "by")) event.target.blur();
    return;
  }
  if (!view || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const label = keysOf(view.classes).get(key);
  if (label !== undefined) answer(label);
  else if (key === "s") act("skip");
  else if (key === "u") send("undo");
  else if (key === "n" && view.request) byId("class-name").focus();
  else return;
  event.preventDefault();
}

function onSubmit(formId, inputId, use) {
  byId(formId).onsubmit = (event) => {
    event.preventDefault();
    const input = byId(inputId);
    const text = input.value.trim();
    input.value = "";
    input.blur();
    if (text) use(text);
  };
}

async function unlock(token) {
  remember("token", token.replace(/.*#token=/, ""));
  await send("next");
  if (!view) say("That is not this dashboard's token.");
}

export function showOpenCount({ open, dropped }) {
  const lost = dropped ? `; ${count(dropped)} older did not fit` : "";
  setText(byId("inbox-count"), open ? `${plural(open, "row")} waiting${lost}` : "");
}

export function openInbox(name) {
  if (pipeline) send("release");
  [pipeline, view] = [name, null];
  byId("request").hidden = true;
  send("next");
}

export function startInbox() {
  byId("by").value = recall("by") ?? "";
  byId("by").oninput = (event) => remember("by", event.target.value);
  byId("skip").onclick = () => act("skip");
  byId("undo").onclick = () => send("undo");
  byId("unskip").onclick = () => send("unskip");
  onSubmit("new-class", "class-name", answer);
  onSubmit("unlock", "token", unlock);
  addEventListener("keydown", onKey);
  for (const type of ["keydown", "pointermove", "pointerdown", "scroll", "focus"]) {
    addEventListener(type, () => (lastInput = Date.now()), { passive: true });
  }
  addEventListener("pagehide", () => pipeline && call(`${pipeline}/inbox/release`, { session }).catch(() => {}));
  repeat(() => pipeline && send(away() ? "release" : "next"));
}
