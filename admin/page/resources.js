// What the traffic says: the charts, and the resources as a list or a tree.

import { chart, plot } from "./charts.js";
import { code, h, number } from "./dom.js";

const columns = { passed: "Passed/s", blocked: "Blocked/s", failed: "Errors/s", millis: "Mean ms", inFlight: "In flight" };

export function charts(history, view) {
  const chosen = history.all.members.get(view.chosen);
  const series = chosen ?? history.all;
  return [
    h("h2", chosen ? code(series.name) : series.name, chosen && h("button", { "data-set": "chosen" }, "Show all")),
    h("div.charts",
      chart(series, { passed: "passed/s", blocked: "blocked/s" }),
      chart(series, { millis: "ms mean response time" })),
  ];
}

// sorted keeps the rows still while the pointer is on them, or a click would miss.
function sorted(members, order) {
  const byName = (a, b) => (a.name > b.name) - (a.name < b.name);
  const weight = order === "calls" ? (s) => s.trend.passed + s.trend.blocked : (s) => s.trend[order] ?? 0;
  const series = [...members];
  if (!document.querySelector("#resources tbody:hover")) for (const s of series) s.weight = weight(s);
  return series.sort((a, b) => b.weight - a.weight || byName(a, b));
}

function listRows(history, view) {
  return sorted([...history.all.members.values()].filter((s) => view.shows(s.name)), view.order).map((series) => ({ series }));
}

function treeRows(history, view) {
  return sorted(history.entrances.values(), view.order).flatMap((entrance) => {
    const members = sorted(entrance.members.values(), view.order).filter((s) => view.shows(s.name, entrance.name));
    const open = !view.folded.has(entrance.name);
    if (!members.length) return [];
    return [{ series: entrance, isEntrance: true, open }, ...(open ? members : []).map((series) => ({ series, nested: true }))];
  });
}

function row({ series, isEntrance, open, nested }, view) {
  const action = isEntrance
    ? { "data-fold": series.name, "aria-expanded": open }
    : { "data-set": "chosen", "data-to": series.name, "aria-pressed": series.name === view.chosen };
  const tone = (key) => (series.now[key] > 0 ? key : "quiet");
  return h("tr",
    h(nested ? "td.nested" : "td", h("button.name", action, code(series.name))),
    h("td.spark", plot({ passed: series.passed, ...(series.blocked.some(Boolean) && { blocked: series.blocked }) })),
    h("td.spark", plot({ millis: series.millis })),
    Object.keys(columns).map((key) => h(`td.number.${tone(key)}`, number(series.now[key]))));
}

export function resources(history, view) {
  const page = view.page("resources", (view.layout === "tree" ? treeRows : listRows)(history, view), 15);
  const choice = (setting, value, text) =>
    h("button", { "data-set": setting, "data-to": value, "aria-pressed": view[setting] === value }, text);
  return [
    h("h2", "Resources", h("span.tabs", choice("layout", "list", "List"), choice("layout", "tree", "By entrance")), page.controls),
    page.items.length ? h("table",
      h("thead", h("tr",
        h("th", choice("order", "name", "Name")),
        h("th.spark", choice("order", "calls", "Calls")),
        h("th.spark", "Response"),
        Object.entries(columns).map(([key, title]) => h("th.number", choice("order", key, title))))),
      h("tbody", page.items.map((item) => row(item, view))))
      : h("p.quiet", history.all.members.size ? "No resource fits the filter." : "No call has come yet."),
  ];
}
