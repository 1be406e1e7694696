import { bold, byId, element, renderList } from "./dom.js";
import { clock, count } from "./format.js";

export function entry(time, ...content) {
  return element("li", {}, element("span", {}, ...content), element("time", {}, clock(time)));
}

const note = (text) => [element("li", { className: "muted" }, text)];

function deadLetter(letter) {
  const item = entry(letter.time, ...(letter.id === null ? [] : [element("code", {}, letter.id), " "]), ...(letter.field ? [bold(letter.field), ": "] : []), letter.error);
  const place = `${letter.place}, refused by ${letter.learners.join(", ")}`;
  item.append(element("details", {}, element("summary", {}, place), element("pre", {}, letter.value)));
  return item;
}

export function showDeadLetters(letters) {
  const list = byId("dead-letters");
  // A record that someone has opened stays put until it is closed.
  if (letters?.length && list.querySelector("details[open]")) return;
  renderList(list, letters, () => {
    if (letters === null) return note("Shown once the token is given.");
    return letters.length ? letters.map(deadLetter) : note("None in the past day.");
  });
}

function happening({ type, mode, rows, message, model, was, by }) {
  if (type === "promotion") return `: ${model} took over from ${was}${by === "auto" ? ", automatically" : ""}`;
  if (type === "switch") return ` switched to ${mode} volatility`;
  return type === "restore" ? ` resumed at row ${count(rows ?? 0)}` : `: ${message}`;
}

export function showEvents(events) {
  renderList(byId("events"), events, () => events.length
    ? events.map((event) => entry(event.time, bold(event.learner), happening(event)))
    : note("No switches, restarts or warnings yet."));
}
