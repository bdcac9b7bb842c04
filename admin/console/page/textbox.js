// The editor's text area, with each problem marked where it is.

import { actions, button, byId, count, draw, h, visible } from "./dom.js";

const area = byId("text");

// offsetsOf returns the problems' places in the text. Columns count characters, not UTF-16 units.
function offsetsOf(problems, text) {
  const lines = text.split("\n");
  let next = 0;
  const starts = lines.map((line) => (next += line.length + 1) - line.length - 1);
  const before = (line, column) => [...line.slice(0, 2 * column)].slice(0, column - 1).join("");
  return problems.map(({ line, column }) => (line - 1 in lines ? starts[line - 1] + before(lines[line - 1], column).length : text.length));
}

// The word, string or character at a place.
const token = /"[^"\n]{0,200}"?|[\w.+-]+|[^]?/uy;

// showProblems marks and lists the result of a check. Without one, it clears the marks.
export function showProblems(checked) {
  const text = `${area.value} `; // the space gives an error at the very end something to mark
  const problems = checked?.problems ?? [];
  const placed = offsetsOf(problems, area.value).map((at, i) => ({ ...problems[i], at })).sort((a, b) => a.at - b.at);
  const pieces = [];
  let done = 0;
  for (const { at, warning } of placed) {
    if (at < done) continue;
    token.lastIndex = at;
    const [marked] = token.exec(text) ?? [""];
    pieces.push(text.slice(done, at), h(warning ? "mark.warn" : "mark", { "data-at": at }, marked));
    done = at + marked.length;
  }
  draw("marks", pieces, text.slice(done));
  if (!checked) return;

  const valid = problems.every((p) => p.warning);
  area.ariaInvalid = !valid;
  draw("problems",
    checked.error ? h("p.warn", `The text could not be checked. ${checked.error}`) : valid && h("p.good", `Valid, with ${count(checked.rules, "rule")}.`),
    placed.map((p) => h(p.warning ? "p.warn" : "p.bad", button("goTo", p.at, {}, `Line ${p.line}`), visible(p.message))));
}

actions.goTo = (at) => {
  area.focus({ preventScroll: true });
  area.setSelectionRange(at, at);
  document.querySelector(`#marks [data-at="${at}"]`)?.scrollIntoView({ block: "center" });
};
