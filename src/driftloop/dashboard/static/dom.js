// Everything reaches the page through these, as text nodes: no string is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const bold = (text) => element("b", {}, text);

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const rendered = new WeakMap();

// Leaves the children alone while the data is the same, which keeps focus, scroll and selection.
export function renderList(node, data, render) {
  const signature = JSON.stringify(data);
  if (rendered.get(node) === signature) return;
  rendered.set(node, signature);
  node.replaceChildren(...render(data));
}

export function setState(node, text, tone) {
  setText(node, text);
  node.dataset.tone = tone;
}

// Browsers may forbid storage; the page then only forgets its settings on a reload.
const memory = new Map();

export function recall(name) {
  try {
    return memory.get(name) ?? localStorage.getItem(`driftloop.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  memory.set(name, value);
  try {
    localStorage.setItem(`driftloop.${name}`, value);
  } catch {}
}
