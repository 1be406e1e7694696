import { showChallengers } from "./challengers.js";
import { accuracyRange, drawAccuracy, drawSpark, drawVolatility } from "./charts.js";
import { bold, byId, element, renderList, setState, setText } from "./dom.js";
import { amount, bytes, count, duration, figure, percent, plural } from "./format.js";

const ABOUT = new Map([
  ["vacs", "Switches trees as drifts come faster or slower"],
  ["onpeal", "A stable and a dynamic tree share the labels"],
  ["committee", "Several kinds of model, weighted by form"],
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
  if (learner.backfill !== null) return [`Learning the history, ${count(100 * learner.backfill)}%`, ""];
  if (learner.unlabelled_rows) return ["No labels are coming", "warn"];
  return learner.state === "running" ? ["Running", "good"] : ["Waiting for rows", ""];
}

const ago = (time, now) => `${duration(now - time)} ago`;
const orUnknown = (value, format) => (value === null ? "Unknown" : format(value));
// A figure that was fresh within this long needs no date.
const FRESH_SECONDS = 10;

// What the headline covers, and how old it is.
function coverage(learner, now) {
  if (learner.accuracy === null && learner.old_accuracy === null) return "";
  const parts = [
    learner.recent_rows && `Over ${learner.accuracy === null ? "" : "the last "}${plural(learner.recent_rows, "row")}`,
    learner.covered < 0.995 && `speaks for ${count(100 * learner.covered)}% of the latest`,
    learner.last_row_time && now - learner.last_row_time > FRESH_SECONDS && `last row ${ago(learner.last_row_time, now)}`,
    learner.last_label_time && now - learner.last_label_time > FRESH_SECONDS && `last label ${ago(learner.last_label_time, now)}`,
  ];
  return parts.filter(Boolean).join(", ").replace(/^./, (letter) => letter.toUpperCase());
}

function weakest({ classes }) {
  const known = classes.filter(({ recall }) => recall);
  return classes.length > 1 && known.length ? known.reduce((a, b) => (b.recall.value < a.recall.value ? b : a)) : null;
}

function labelWarning({ unlabelled_rows: rows, last_label_time: time, open_requests: open }, now) {
  if (!rows) return [];
  const since = time ? `since the last, ${ago(time, now)}` : "so far";
  return [`No labels are coming: none for ${plural(rows, "row")} ${since}. Accuracy on those rows is unknown.`
    + (open ? " Check the oracle, or answer in the inbox." : "")];
}

function shiftLine({ feature, change, before, now, category }) {
  const text = {
    missing: `is missing from ${count(100 * now)}% of rows, was ${count(100 * before)}%`,
    median: now === null ? "has shifted"
      : figure(now) === figure(before) ? "has another spread" : `has a median of ${figure(now)}, was ${figure(before)}`,
    share: `${category === null ? "has one value" : `is “${category}”`} in ${count(100 * now)}% of rows, was ${count(100 * before)}%`,
  }[change];
  return element("li", { className: change }, bold(feature), ` ${text}`);
}

function texts(learner, now) {
  const old = learner.old_accuracy !== null;
  const weak = weakest(learner);
  const known = learner.accuracy !== null;
  const overall = learner.overall_accuracy;
  const share = learner.rows ? learner.requests / learner.rows : 0;
  return {
    name: learner.name,
    about: ABOUT.get(learner.kind) ?? learner.kind,
    accuracy: known || old ? percent(learner.accuracy ?? learner.old_accuracy) : "Too few labels to say",
    interval: known ? `${percent(learner.low)} to ${percent(learner.high)}` : old ? "Old: not known now" : "",
    coverage: coverage(learner, now),
    true_accuracy: learner.true_accuracy === null ? "" : percent(learner.true_accuracy),
    true_age: learner.true_time && now - learner.true_time > FRESH_SECONDS ? `replay, ${ago(learner.true_time, now)}` : "",
    weakest_class: weak?.name ?? "",
    weakest_recall: weak ? percent(weak.recall.value) : "",
    weakest_precision: weak?.precision ? `, precision\u00a0${percent(weak.precision.value)}` : "",
    mode: modeText(learner),
    volatility: learner.volatility === null || learner.threshold === null
      ? "Still measuring" : `${figure(learner.volatility)}, threshold ${figure(learner.threshold)}`,
    requests: amount(learner.requests),
    spend: `${percent(share)} of rows, budget ${figure(100 * learner.budget)}%`,
    open_requests: orUnknown(learner.open_requests, amount),
    label_delay: learner.label_delay === null ? "–" : duration(learner.label_delay),
    drifts: amount(learner.drifts),
    rows_per_second: orUnknown(learner.rows_per_second, amount),
    lag: orUnknown(learner.lag, amount),
    model_bytes: bytes(learner.model_bytes),
    model_version: count(learner.model_version),
    totals: [
      "",
      plural(learner.rows, "row"),
      ...(learner.partitions > 1 ? [plural(learner.partitions, "partition")] : []),
      ...(learner.shards > 1 ? [plural(learner.shards, "shard")] : []),
      ...(overall ? [`${percent(overall.value)} estimated over all rows`] : []),
      ...(learner.dead_letters ? [plural(learner.dead_letters, "dead letter")] : []),
    ].join(" · "),
    answer_rate: `Of ${plural(learner.requests, "request")}, ${count(learner.answered)} answered and `
      + `${count(learner.expired)} expired. ${learner.note ?? ""}`,
  };
}

function modeText({ high_mode: share, partitions, shards }) {
  if (share === 1) return "High volatility";
  return share ? `High in ${Math.round(share * (shards ?? partitions))} of ${shards ?? partitions}` : "Low volatility";
}

function classRow({ name, recall, precision }) {
  const shown = (i) => (i ? `${percent(i.value)} (${percent(i.low)} to ${percent(i.high)})` : "Too few labels");
  return element("tr", {}, ...[name, shown(recall), shown(precision)].map((text) => element("td", {}, text)));
}

function fill({ fields }, learner, now) {
  for (const [name, text] of Object.entries(texts(learner, now))) setText(fields[name], text);
  setState(fields.state, ...state(learner, now));
  fields.accuracy.classList.toggle("unknown", learner.accuracy === null && learner.old_accuracy === null);
  fields.accuracy.parentElement.classList.toggle("old", learner.old_accuracy !== null);
  fields.weakest.hidden = !weakest(learner);
  fields.shifts.hidden = !learner.shifted.length;
  renderList(fields.shifted, learner.shifted, (shifts) => shifts.map(shiftLine));
  fields.mode.classList.toggle("high", learner.high_mode > 0);
  fields.truth.hidden = learner.true_accuracy === null;
  fields.switching.hidden = learner.high_mode === null;
  fields.meter.style.width = `${Math.min(100, (100 * learner.requests) / (learner.budget * learner.rows || 1))}%`;
  const warnings = [...labelWarning(learner, now), ...learner.bounds.map((bound) => `Limit reached: ${bound}`), ...learner.warnings];
  renderList(fields.warnings, warnings, () => warnings.map((text) => element("li", {}, text)));
  renderList(fields.classes, learner.classes, (classes) => classes.map(classRow));
  fields.classes.parentElement.hidden = !learner.classes.length;
}

export async function showLearners({ pipeline, learners, now, span }) {
  placeCards(learners.map(({ name }) => name));
  for (const learner of learners) {
    fill(cards.get(learner.name), learner, now);
    showChallengers(cards.get(learner.name).fields, pipeline, learner);
  }
  byId("legend").hidden = byId("spans").hidden = !learners.length;
  byId("legend-true").hidden = learners.every(({ series }) => !series.true_time.length);

  const first = Math.min(now - 30, ...learners.map(({ series }) => series.time[0] ?? now));
  const times = [Math.max(first, now - span), now];
  const range = accuracyRange(learners);
  for (const { name, series, high_mode } of learners) {
    if (!cards.has(name)) return;
    const { charts, sparks } = cards.get(name);
    for (const [field, svg] of Object.entries(sparks)) drawSpark(svg, series, series[field], times);
    await drawAccuracy(charts.accuracy, series, times, range);
    await letInputThrough();
    if (high_mode !== null) await drawVolatility(charts.volatility, series, times);
    await letInputThrough();
  }
}

const letInputThrough = () => new Promise((resolve) => setTimeout(resolve));
