import { accuracyRange, drawAccuracy, drawSpark, drawVolatility } from "./charts.js";
import { byId, element, renderList, setState, setText } from "./dom.js";
import { amount, bytes, count, duration, figure, percent, plural } from "./format.js";

const ABOUT = new Map([
  ["vacs", "Switches trees as drifts come faster or slower"],
  ["onpeal", "A stable and a dynamic tree share the labels"],
  ["committee", "Trees and recent neighbours, weighted by form"],
  ["pefal", "Paired ensemble for active learning"],
  ["vfdt", "Hoeffding tree"],
  ["vfdt-adwin", "Hoeffding tree, reset at each drift"],
  ["hat", "Hoeffding adaptive tree"],
]);

const cards = new Map();

function newCard(name) {
  const root = byId("learner").content.firstElementChild.cloneNode(true);
  root.dataset.learner = name;
  const index = (key) =>
    Object.fromEntries([...root.querySelectorAll(`[data-${key}]`)].map((node) => [node.dataset[key], node]));
  return { root, fields: index("field"), charts: index("chart"), sparks: index("spark") };
}

function placeCards(names) {
  for (const [name, card] of cards) {
    if (names.includes(name)) continue;
    Object.values(card.charts).forEach((chart) => Plotly.purge(chart));
    cards.delete(name);
  }
  for (const name of names) if (!cards.has(name)) cards.set(name, newCard(name));
  renderList(byId("learners"), names, () => names.map((name) => cards.get(name).root));
}

function state(learner, now) {
  if (learner.state === "silent") return [`No report for ${duration(now - learner.time)}`, "bad"];
  if (learner.state === "stalled") return ["Stalled with rows waiting", "bad"];
  return learner.state === "running" ? ["Running", "good"] : ["Waiting for rows", ""];
}

function texts(learner) {
  const known = learner.accuracy !== null;
  const overall = learner.overall_accuracy;
  const share = learner.rows ? learner.requests / learner.rows : 0;
  return {
    name: learner.name,
    about: ABOUT.get(learner.kind) ?? learner.kind,
    accuracy: known ? percent(learner.accuracy) : "Too few labels to say",
    interval: known ? `${percent(learner.low)} to ${percent(learner.high)}` : "",
    true_accuracy: learner.true_accuracy === null ? "" : percent(learner.true_accuracy),
    mode: modeText(learner),
    volatility: learner.volatility === null || learner.threshold === null
      ? "Still measuring" : `${figure(learner.volatility)}, threshold ${figure(learner.threshold)}`,
    requests: amount(learner.requests),
    spend: `${percent(share)} of rows, budget ${figure(100 * learner.budget)}%`,
    open_requests: amount(learner.open_requests),
    label_delay: learner.label_delay === null ? "–" : duration(learner.label_delay),
    drifts: amount(learner.drifts),
    rows_per_second: amount(learner.rows_per_second),
    lag: amount(learner.lag),
    model_bytes: bytes(learner.model_bytes),
    model_version: count(learner.model_version),
    totals: [
      "",
      plural(learner.rows, "row"),
      ...(learner.partitions > 1 ? [plural(learner.partitions, "partition")] : []),
      ...(overall ? [`${percent(overall.value)} estimated over all rows`] : []),
      ...(learner.dead_letters ? [plural(learner.dead_letters, "dead letter")] : []),
    ].join(" · "),
    answer_rate: `Of ${plural(learner.requests, "request")}, ${count(learner.answered)} answered and `
      + `${count(learner.expired)} expired. ${learner.note ?? ""}`,
  };
}

function modeText({ high_mode: share, partitions }) {
  if (share === 1) return "High volatility";
  return share ? `High in ${Math.round(share * partitions)} of ${partitions}` : "Low volatility";
}

function classRow({ name, recall, precision }) {
  const shown = (i) => (i ? `${percent(i.value)} (${percent(i.low)} to ${percent(i.high)})` : "Too few labels");
  return element("tr", {}, ...[name, shown(recall), shown(precision)].map((text) => element("td", {}, text)));
}

function fill({ fields }, learner, now) {
  for (const [name, text] of Object.entries(texts(learner))) setText(fields[name], text);
  setState(fields.state, ...state(learner, now));
  fields.accuracy.classList.toggle("unknown", learner.accuracy === null);
  fields.mode.classList.toggle("high", learner.high_mode > 0);
  fields.truth.hidden = learner.true_accuracy === null;
  fields.switching.hidden = learner.high_mode === null;
  fields.meter.style.width = `${Math.min(100, (100 * learner.requests) / (learner.budget * learner.rows || 1))}%`;
  const warnings = [...learner.bounds.map((bound) => `Limit reached: ${bound}`), ...learner.warnings];
  renderList(fields.warnings, warnings, () => warnings.map((text) => element("li", {}, text)));
  renderList(fields.classes, learner.classes, (classes) => classes.map(classRow));
  fields.classes.parentElement.hidden = !learner.classes.length;
}

export async function showLearners(learners, now, span) {
  placeCards(learners.map(({ name }) => name));
  learners.forEach((learner) => fill(cards.get(learner.name), learner, now));
  byId("legend").hidden = byId("spans").hidden = !learners.length;
  byId("legend-true").hidden = learners.every((learner) => learner.true_accuracy === null);

  const first = Math.min(now - 30, ...learners.map(({ series }) => series.time[0] ?? now));
  const times = [Math.max(first, now - span), now];
  const range = accuracyRange(learners);
  for (const { name, series, high_mode } of learners) {
    const { charts, sparks } = cards.get(name);
    for (const [field, svg] of Object.entries(sparks)) drawSpark(svg, series.time, series[field], times);
    await drawAccuracy(charts.accuracy, series, times, range);
    await letInputThrough();
    if (high_mode !== null) await drawVolatility(charts.volatility, series, times);
    await letInputThrough();
  }
}

const letInputThrough = () => new Promise((resolve) => setTimeout(resolve));
