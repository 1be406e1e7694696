// Each challenger against the champion, on the same labelled rows, and the way to promote it.

import { Refusal, call } from "./api.js";
import { bold, element, renderList, setText } from "./dom.js";
import { percent, plural } from "./format.js";

const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;

function verdict(difference) {
  if (!difference) return ["Too few labels to compare", ""];
  if (difference.low > 0) return ["Better", "good"];
  return difference.high < 0 ? ["Worse", "bad"] : ["No clear difference", ""];
}

function comparison({ labels, accuracy, champion_accuracy, difference, evidence }, automatic) {
  const [text, tone] = verdict(difference);
  const state = element("span", { className: "state" }, text);
  state.dataset.tone = tone;
  if (!difference) return [state];
  const figures = [
    accuracy !== null && champion_accuracy !== null && `${percent(accuracy)} against ${percent(champion_accuracy)}`,
    plural(labels, "label"),
    automatic && `${Math.floor(100 * evidence)}% of the evidence to promote it`,
  ];
  return [
    state,
    element("span", {}, bold(`${points(difference.value)} points`), ` (${points(difference.low)} to ${points(difference.high)})`),
    element("span", { className: "muted" }, figures.filter(Boolean).join(" · ")),
  ];
}

async function promote(pipeline, learner, model, note) {
  if (!confirm(`Let ${model} make ${learner}'s predictions from now on? Promoting the other back undoes it.`)) return;
  setText(note, `Asking for ${model}…`);
  try {
    await call(`${pipeline}/promote`, { learner, model });
    note.dataset.awaits = model;
    setText(note, `${model} takes over once a worker reads the promotion.`);
  } catch (error) {
    const refusal = error.status === 401 ? "Promoting needs the token. Give it in the inbox." : error.message;
    setText(note, error instanceof Refusal ? refusal : "No reply. If the champion does not change, promote it again.");
  }
}

// The buttons stay while the figures beside them change, so that a click is never lost.
export function showChallengers(fields, pipeline, { name, champion, promote: mode, challengers }) {
  const note = fields.promotion;
  fields.contest.hidden = !challengers.length;
  setText(fields.champion, champion ?? name);
  if (note.dataset.awaits === champion) {
    delete note.dataset.awaits;
    setText(note, "");
  }
  const names = challengers.map((each) => each.name);
  renderList(fields.challengers, names, () => names.map((model) => element("li", {},
    bold(model),
    element("div", { className: "comparison" }),
    element("button", { onclick: () => promote(pipeline, name, model, note), ariaLabel: `Promote ${model}` }, "Promote"))));
  challengers.forEach((each, i) =>
    renderList(fields.challengers.children[i].children[1], [each, mode], () => comparison(each, mode === "auto")));
}
