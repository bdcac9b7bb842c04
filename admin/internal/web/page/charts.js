import { h, number } from "./dom.js";
import { points } from "./history.js";

// ceiling returns a round number that no value exceeds.
function ceiling(lines) {
  const most = Math.max(0, ...Object.values(lines).flatMap((values) => [...values].filter(Number.isFinite))) || 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * [1.2, 1.6, 2, 3, 4, 6, 8, 10, 12].find((step) => step * unit >= most * 1.05);
}

// plot draws each line, named by its colour's class, from 0 up to top.
export function plot(lines, top = ceiling(lines)) {
  const paths = Object.entries(lines).map(([name, values]) => {
    const runs = [[]];
    values.forEach((value, x) => {
      if (Number.isFinite(value)) runs.at(-1).push([x, (100 - (value / top) * 100).toFixed(1)]);
      else if (runs.at(-1).length) runs.push([]);
    });
    const drawn = runs.filter((run) => run.length);
    return [
      h(`path.area.${name}`, { d: drawn.map((run) => `M${run[0][0]},100L${run.join(" ")}V100Z`).join("") }),
      h(`path.line.${name}`, { d: drawn.map((run) => `M${run.join(" ")}h0`).join("") }),
    ];
  });
  return h("svg", { viewBox: `0 0 ${points - 1} 100`, preserveAspectRatio: "none", "aria-hidden": "true" }, paths);
}

// chart is a plot with axes, under the latest value of each line.
export function chart(series, captions) {
  const lines = Object.fromEntries(Object.keys(captions).map((name) => [name, series[name]]));
  const top = ceiling(lines);
  return h("figure",
    h("figcaption", Object.entries(captions).map(([name, caption]) =>
      h("span", h(`b.${name}`, number(series.now[name])), caption))),
    h("div.scale", h("span", number(top)), h("span", number(top / 2)), h("span", "0")),
    plot(lines, top),
    h("div.times", h("span", `${points} s ago`), h("span", "now")));
}
