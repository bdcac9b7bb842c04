import { draw, h, number, span } from "./dom.js";
import { History } from "./history.js";
import * as panels from "./panels.js";
import { charts, resources } from "./resources.js";

const history = new History();
const lost = {}; // why each poll last failed
let status;

// The view is what the reader has chosen.
const view = {
  filter: "",
  layout: "list",
  order: "calls",
  chosen: undefined,
  folded: new Set(),
  starts: {},

  shows(...texts) {
    return !this.filter || texts.some((text) => text?.toLowerCase().includes(this.filter));
  },

  // page returns one page of a list, so that the document stays small however
  // long the list is, and the controls to turn it.
  page(list, all, size) {
    const last = Math.max(0, Math.ceil(all.length / size) - 1) * size;
    const start = Math.min(this.starts[list] ?? 0, last);
    const items = all.slice(start, start + size);
    const turn = (to, label, text) =>
      h("button", { "data-turn": list, "data-to": to, "aria-label": label, ...(to < 0 || to > last ? { disabled: "" } : {}) }, text);
    const controls = last > 0 && h("span.pager", `${number(start + 1)}–${number(start + items.length)} of ${number(all.length)}`,
      turn(start - size, "Previous page", "‹"), turn(start + size, "Next page", "›"));
    return { items, controls };
  },
};

function drawTraffic() {
  draw("charts", charts(history, view));
  draw("resources", resources(history, view));
}

function drawStatus() {
  const error = lost.status ?? lost.traffic;
  draw("alerts", error && panels.lostAlert(error), status && panels.alerts(status));
  if (!status) return;
  document.title = `Sluice on ${status.host}`;
  draw("instance", `${status.host}, up ${span(status.startedAt, status.time)}`);
  for (const id of ["sources", "cluster", "breakers", "blocks", "rules"]) draw(id, panels[id](status, view));
}

// poll fetches a path every period, while somebody can see the page.
async function poll(path, period, use) {
  for (;;) {
    const due = new Promise((resolve) => setTimeout(resolve, period));
    if (!document.hidden) {
      try {
        // The origin leaves out credentials in the page's address, which fetch refuses.
        const response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(10_000) });
        if (!response.ok) throw new Error(`${path}: HTTP ${response.status}`);
        const body = await response.json();
        delete lost[path];
        use(body);
      } catch (error) {
        lost[path] = error;
        drawStatus();
      }
    }
    await due;
  }
}

document.addEventListener("click", ({ target }) => {
  const { set, turn, fold, to } = target.closest("button")?.dataset ?? {};
  if (set) view[set] = to;
  else if (turn) view.starts[turn] = Number(to);
  else if (fold !== undefined) view.folded.delete(fold) || view.folded.add(fold);
  else return;
  if (set === "layout" || set === "order") view.starts.resources = 0;
  drawTraffic();
  drawStatus();
});

document.getElementById("filter").addEventListener("input", ({ target }) => {
  view.filter = target.value.toLowerCase();
  view.starts = {};
  drawTraffic();
  drawStatus();
});

poll("traffic", 1000, (reading) => {
  history.update(reading);
  drawTraffic();
});
poll("status", 2000, (body) => {
  status = body;
  drawStatus();
});
