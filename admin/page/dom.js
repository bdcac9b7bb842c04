// Names come from callers, so they reach the page only as text nodes and
// attribute values. Nothing here parses markup.

const svgTags = new Set(["svg", "path"]);

// h("td.number", {title: "x"}, "12") makes an element. Children that are false
// or undefined are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

// draw makes the element with that id hold the children. It changes only what
// differs, so that focus and selection survive each second's update.
export function draw(id, ...children) {
  morph(document.getElementById(id), h("div", children));
}

function morph(parent, wanted) {
  const had = [...parent.childNodes];
  const nodes = [...wanted.childNodes];
  nodes.forEach((node, i) => {
    const old = had[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old.isEqualNode(node)) return;
    else if (node instanceof Text) old.data = node.data;
    else {
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      morph(old, node);
    }
  });
  had.slice(nodes.length).forEach((old) => old.remove());
}

// visible spells out the characters that would hide, or move other text.
export function visible(text) {
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) =>
    c === "\n" ? "\\n" : `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
}

export const code = (text) => h("code", { title: visible(text) }, visible(text) || '""');
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const small = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
export const number = (n) => (Number.isFinite(n) ? (n < 10 ? small : whole).format(n) : "–");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

// span gives the time between two of the process's own clock readings.
export function span(from, to) {
  const seconds = Math.max(0, (Date.parse(to) - Date.parse(from)) / 1000);
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}
