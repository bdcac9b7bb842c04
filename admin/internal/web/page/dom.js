// Names come from callers, so they reach the page only as text nodes and
// attribute values. Nothing here parses markup.

const svgTags = new Set(["svg", "path"]);

// h("td.number", {title: "x"}, "12") makes an element. Attributes that are
// undefined are left out, and so are children that are false or undefined.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== undefined) element.setAttribute(name, value);
    }
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const byId = (id) => document.getElementById(id);

// draw makes the element with that id hold the children. It changes only what
// differs, so that focus and selection survive each second's update. An element
// with a data-key keeps its identity wherever it moves among its siblings.
export function draw(id, ...children) {
  updateChildren(byId(id), h("div", children));
}

function updateChildren(parent, wanted) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const nodes = [...wanted.childNodes].map((node) => update(spare.get(keyOf(node))?.shift(), node));
  for (const old of [...spare.values()].flat()) old.remove();

  // Moving an element takes its focus away, so the others move around that one.
  const fixed = Math.max(0, nodes.findIndex((node) => node.contains(document.activeElement)));
  if (nodes.length && nodes[fixed].parentNode !== parent) parent.prepend(nodes[fixed]);
  for (let i = fixed - 1; i >= 0; i--) if (nodes[i].nextSibling !== nodes[i + 1] || nodes[i].parentNode !== parent) nodes[i + 1].before(nodes[i]);
  for (let i = fixed + 1; i < nodes.length; i++) if (nodes[i - 1].nextSibling !== nodes[i]) nodes[i - 1].after(nodes[i]);
}

// update makes old like node, and returns whichever of them is to be shown.
function update(old, node) {
  if (!old || old.isEqualNode(node)) return old ?? node;
  if (node instanceof Text) old.data = node.data;
  else {
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) old.setAttribute(name, value);
    updateChildren(old, node);
  }
  return old;
}

// actions holds what buttons do, by name. button("choose", "db", {}, "Show")
// makes one that calls actions.choose("db").
export const actions = {};
export const button = (action, argument, attributes, ...children) =>
  h("button", { type: "button", "data-do": action, "data-to": argument, "data-key": action, ...attributes }, children);

document.addEventListener("click", ({ target }) => {
  const clicked = target.closest("button[data-do]");
  if (clicked && clicked.ariaDisabled !== "true") actions[clicked.dataset.do](clicked.dataset.to);
});

// visible spells out the characters that would hide, or move other text.
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) =>
    c === "\n" ? "\\n" : `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
}

export const code = (text) => h("code", visible(text) || '""');
export const lines = (text) => h("pre", text.split("\n").map(visible).join("\n"));
export const note = (...text) => h("p.quiet", text);
export const alert = (tone, title, detail) => h(`div.alert.${tone}`, h("strong", title), detail && lines(detail));
export const shortRevision = (revision) => visible(revision.length > 12 ? `${revision.slice(0, 12)}…` : revision);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2, maximumFractionDigits: 4, roundingPriority: "lessPrecision" });
export const number = (n) => (Number.isFinite(n) ? (n < 10 ? small : whole).format(n) : "–");
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// span gives the time between two of the process's own clock readings.
export function span(from, to) {
  const seconds = Math.max(0, (Date.parse(to) - Date.parse(from)) / 1000);
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}
