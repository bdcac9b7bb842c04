// What the traffic says: the charts, and the resources as a list or a tree.

import { chart, plot } from "./charts.js";
import { button, code, h, note, number } from "./dom.js";
import { view } from "./view.js";

const columns = { passed: "Passed/s", blocked: "Blocked/s", failed: "Errors/s", millis: "Mean ms", inFlight: "In flight" };

const chartsOf = (series) => h("div.charts",
  chart(series, { passed: "passed/s", blocked: "blocked/s" }),
  chart(series, { millis: "ms mean response time" }));

export function charts({ history, controls }) {
  const chosen = history.all.members.get(view.chosen);
  const series = chosen ?? history.all;
  return [
    h("h2", chosen ? code(series.name) : series.name, chosen && button("choose", undefined, {}, "Show all"),
      chosen && controls.resource?.(chosen.name),
      h("span.totals", `${number(series.totals.passed)} passed, ${number(series.totals.blocked)} blocked in all`)),
    chartsOf(series),
  ];
}

// Rows keep their places for a moment after the mouse moves over them, or a
// click would miss. A finger does not hold them, and nor does a mouse at rest.
let heldUntil = 0;
document.addEventListener("pointermove", ({ pointerType, target }) => {
  heldUntil = pointerType === "mouse" && target.closest?.("#resources tbody") ? performance.now() + 1500 : 0;
});

// sorted orders rows by the figure that their column shows, then by their calls.
function sorted(members) {
  const all = [...members];
  const byName = (a, b) => (a.name > b.name) - (a.name < b.name);
  if (view.order === "name") return all.sort(byName);
  if (performance.now() < heldUntil) return all.sort((a, b) => (a.place ?? all.length) - (b.place ?? all.length));
  const figure = (series) => series.now[view.order] || 0;
  const calls = (series) => series.now.passed + series.now.blocked || 0;
  all.sort((a, b) => figure(b) - figure(a) || calls(b) - calls(a) || b.recent - a.recent || byName(a, b));
  all.forEach((series, place) => (series.place = place));
  return all;
}

function listRows(history) {
  return view.filtered(sorted(history.all.members.values()), (series) => [series.name]).map((series) => ({ series, key: series.name }));
}

function treeRows(history) {
  return sorted(history.entrances.values()).flatMap((entrance) => {
    const members = view.filtered(sorted(entrance.members.values()), (series) => [series.name, entrance.name]);
    const open = !view.folded.has(entrance.name);
    if (!members.length) return [];
    return [
      { series: entrance, key: JSON.stringify([entrance.name]), isEntrance: true, open },
      ...(open ? members : []).map((series) => ({ series, key: JSON.stringify([entrance.name, series.name]), nested: true })),
    ];
  });
}

function row({ series, key, isEntrance, open, nested }, controls) {
  const chosen = !isEntrance && series.name === view.chosen;
  const name = isEntrance
    ? button("fold", series.name, { class: "name", "aria-expanded": open }, code(series.name))
    : button("choose", series.name, { class: "name", "aria-pressed": chosen }, code(series.name));
  const tone = (column) => (series.now[column] > 0 ? column : "quiet");
  return [
    h("tr", { "data-key": key },
      h(nested ? "td.wide.nested" : "td.wide", name),
      h("td.spark", plot({ passed: series.passed, ...(series.blocked.some(Boolean) && { blocked: series.blocked }) })),
      h("td.spark", plot({ millis: series.millis })),
      Object.keys(columns).map((column) => h(`td.number.${tone(column)}`, number(series.now[column])))),
    // On a phone the charts at the top are out of view, so they also open here.
    chosen && h("tr.detail", h("td.wide", chartsOf(series), controls.resource?.(series.name))),
  ];
}

// withFocused keeps the row that has the keyboard's focus on the page.
function withFocused(items, all) {
  const key = document.querySelector("#resources tbody :focus-visible")?.closest("tr").dataset.key;
  const focused = all.find((item) => item.key === key);
  return !focused || items.includes(focused) ? items : [...items, focused];
}

export function resources({ history, controls }) {
  const all = (view.layout === "tree" ? treeRows : listRows)(history);
  const page = view.page("resources", all, 15);
  const choice = (setting, value, text) => button(setting, value, { "aria-pressed": view[setting] === value }, text);
  return [
    h("h2", "Resources", h("span.tabs", choice("layout", "list", "List"), choice("layout", "tree", "By entrance")), page.controls),
    page.items.length ? h("table.figures",
      h("thead", h("tr",
        h("th.wide", choice("order", "name", "Name")),
        h("th.spark", "Calls"),
        h("th.spark", "Response"),
        Object.entries(columns).map(([column, title]) => h("th.number", choice("order", column, title))))),
      h("tbody", withFocused(page.items, all).map((item) => row(item, controls))))
      : note(history.all.members.size ? "No resource fits the filter." : "No call has come yet."),
  ];
}
