import { call, repeat } from "./api.js";
import { byId, element, recall, remember, renderList, setState, setText } from "./dom.js";
import { openInbox, showOpenCount, startInbox } from "./inbox.js";
import { showLearners } from "./learners.js";
import { showDeadLetters, showEvents } from "./logs.js";

const query = new URLSearchParams(location.search);
const spans = [...byId("spans").children];
const choice = {
  pipeline: query.get("pipeline"),
  span: spans.some((button) => button.dataset.span === query.get("span")) ? query.get("span") : "300",
};
let pipelines = null;

// The token comes in the fragment, which browsers send to no server, and leaves the address at once.
function takeToken() {
  if (!location.hash.startsWith("#token=")) return;
  remember("token", location.hash.slice("#token=".length));
  history.replaceState(null, "", location.pathname + location.search);
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const apply = () => {
    root.dataset.theme = recall("theme") ?? (system.matches ? "dark" : "light");
    refreshNow();
  };
  system.onchange = apply;
  byId("theme").onclick = () => {
    remember("theme", root.dataset.theme === "dark" ? "light" : "dark");
    apply();
  };
  apply();
}

function choose(change) {
  Object.assign(choice, change);
  history.replaceState(null, "", `?${new URLSearchParams(choice)}`);
  if (change.pipeline) {
    byId("dead-letters").querySelectorAll("details").forEach((details) => (details.open = false));
    openInbox(choice.pipeline);
  }
  showChoice();
  refreshNow();
}

function showChoice() {
  document.title = `${choice.pipeline} · driftloop`;
  renderList(byId("pipelines"), pipelines, () =>
    pipelines?.map((pipeline) => element("button", { onclick: () => choose({ pipeline }) }, pipeline)) ?? []);
  for (const button of byId("pipelines").children) button.ariaPressed = button.textContent === choice.pipeline;
  for (const button of spans) button.ariaPressed = button.dataset.span === choice.span;
}

function showConnection(text, tone, problem) {
  setState(byId("connection"), text, tone);
  setText(byId("banner"), problem ?? "");
  byId("banner").hidden = !problem;
  document.body.classList.toggle("offline", Boolean(problem));
}

function showEmptyStates({ learners, loading, instances_topic }) {
  byId("no-learners").hidden = loading || learners.length > 0;
  byId("no-rows").hidden = !learners.length || learners.some((learner) => learner.rows);
  setText(byId("instances-topic"), instances_topic);
  const commands = ["worker --learner committee", "produce synthetic --rate 500", "oracle"];
  setText(byId("start-commands"), commands.map((c) => `driftloop ${c} --pipeline ${choice.pipeline}`).join("\n"));
}

async function fetchOverview() {
  if (!pipelines) {
    ({ pipelines } = await call("pipelines"));
    if (!pipelines.includes(choice.pipeline)) choice.pipeline = pipelines[0];
    showChoice();
    openInbox(choice.pipeline);
  }
  return call(`${choice.pipeline}/overview?span=${choice.span}`);
}

async function refresh() {
  let overview;
  try {
    overview = await fetchOverview();
  } catch (error) {
    // It may have come back with other pipelines.
    if (error.status === 404) pipelines = null;
    showConnection("Disconnected", "bad", "The dashboard is not answering, so these figures are old. Trying again.");
    return;
  }
  if (overview.pipeline !== choice.pipeline) return;
  if (overview.problem) showConnection("No Kafka", "bad", overview.problem);
  else showConnection(...(overview.loading ? ["Reading history", ""] : ["Live", "good"]));
  showEmptyStates(overview);
  showOpenCount(overview.inbox);
  showDeadLetters(overview.dead_letters);
  showEvents(overview.events);
  await showLearners(overview.learners, overview.now, overview.span);
}

takeToken();
addEventListener("hashchange", takeToken);
const refreshNow = repeat(refresh);
for (const button of spans) button.onclick = () => choose({ span: button.dataset.span });
startTheme();
startInbox();
