// Tells shortcuts from words, and makes sure of a typed class before it is sent.

import { bold, byId, element } from "../dom.js";
import { lookalike } from "./spelling.js";

// S and U wait this long for a second letter, which would make them the start of a word.
const WORD_MS = 400;
// A key this soon after a typed letter belongs to the same word, wherever the focus has gone.
const SAME_WORD_MS = 1000;

// `inbox` gives: row(), the key of the row on screen; view(); answer(label, source); skip(row); undo(); say(text).
export function startTyping(inbox) {
  const input = byId("class-name");
  let typed = null; // The row that the text was begun under, and whether anyone asked for the field.
  let shortcut = null;
  let lastLetter = -Infinity;

  function begin(text, stray) {
    lastLetter = performance.now();
    if (!inbox.row()) return;
    closeQuery();
    typed = stray ? { row: inbox.row(), stray } : null;
    input.value = text;
    input.focus();
  }

  function reset() {
    [input.value, typed, lastLetter] = ["", null, -Infinity];
    input.blur();
  }

  function onShortcut(key) {
    const label = inbox.view().keys.find(([own]) => own === key)?.[1];
    const row = inbox.row();
    const action = { s: () => inbox.skip(row), u: inbox.undo }[key.toLowerCase()];
    if (label !== undefined) inbox.answer(label, key);
    else if (key.toLowerCase() === "n") begin("", false);
    else if (action) shortcut = { key, timer: setTimeout(() => ((shortcut = null), action()), WORD_MS) };
    else if (/\p{L}/u.test(key)) begin(key, true);
  }

  function onKey(event) {
    if (event.key === "Escape") closeQuery();
    if (event.target.matches("input")) {
      if (event.target === input && event.key === "Escape") reset();
      else if (event.key === "Escape" || (event.key === "Enter" && event.target.id === "by")) event.target.blur();
      return;
    }
    const printable = [...event.key].length === 1 && event.key !== " ";
    if (!inbox.view() || !printable || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (shortcut) {
      clearTimeout(shortcut.timer);
      begin(shortcut.key + event.key, true);
      shortcut = null;
    } else if (performance.now() - lastLetter < SAME_WORD_MS) lastLetter = performance.now();
    else onShortcut(event.key);
  }

  function answerFor(row, label) {
    closeQuery();
    if (row === inbox.row()) inbox.answer(label, "typed");
    else inbox.say(`The row changed while you were typing, so “${label}” was not sent.`);
  }

  function query(row, text, alike) {
    const choice = (label, ...words) => element("button", { onclick: () => answerFor(row, label) }, element("span", {}, ...words));
    const choices = [
      ...(alike === null ? [] : [choice(alike, "Use ", bold(alike))]),
      ...(inbox.view().fixed_classes ? [] : [choice(text, "Add ", bold(text), " as a new class")]),
      element("button", { onclick: closeQuery }, "Cancel"),
    ];
    const question = alike === null ? `“${text}” is not a class.` : `“${text}” is not a class. Did you mean “${alike}”?`;
    byId("query").replaceChildren(element("p", {}, question), ...choices);
    byId("query").hidden = false;
    byId("query").focus();
  }

  input.oninput = () => {
    lastLetter = performance.now();
    typed = input.value ? typed ?? { row: inbox.row(), stray: false } : null;
  };
  byId("new-class").onsubmit = (event) => {
    event.preventDefault();
    const [text, { row, stray }] = [input.value.trim(), typed ?? { row: inbox.row() }];
    reset();
    if (!text) return;
    const { classes, fixed_classes } = inbox.view();
    const alike = lookalike(text, classes);
    const doubtful = !classes.includes(text) && (alike !== null || stray || fixed_classes);
    if (doubtful && row === inbox.row()) query(row, text, alike);
    else answerFor(row, text);
  };
  addEventListener("keydown", onKey);
}

export function closeQuery() {
  byId("query").hidden = true;
}
