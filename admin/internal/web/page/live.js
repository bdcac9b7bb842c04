// The live view, which an instance's page and the console share.

import { actions, alert, byId, clock, draw } from "./dom.js";
import { History } from "./history.js";
import * as panels from "./panels.js";
import { ask, repeat } from "./poll.js";
import { charts, resources } from "./resources.js";
import { view } from "./view.js";

// startLiveView asks for the traffic and the status, and draws them.
//
//   server          what to call the server when it does not answer
//   query()         what to add to each request
//   title(live)     the tab's title
//   drawMore(live)  draws the rest of the page
//   onError(error)  hears of each failed request
//   controls        functions that add buttons: resource(name) and rule(rule)
export function startLiveView({ server, query = () => "", title, drawMore, onError, controls = {} }) {
  const lost = new Map(); // the paths that fail, with why and since when
  const live = { history: new History(), reading: undefined, status: undefined, controls, redraw, refresh };

  function redraw() {
    const [failure] = lost.values();
    document.body.classList.toggle("lost", Boolean(failure));
    document.title = (failure ? "No contact: " : "") + (live.status ? title(live) : "Sluice");
    draw("contact", failure && alert("bad",
      `${server} does not answer, since ${clock(failure.since)}. What you see is out of date.`, `${failure.message} Trying again.`));
    draw("charts", charts(live));
    draw("resources", resources(live));
    if (!live.status) return;
    // These three are about one process. The console gives them in "one", if an instance is chosen.
    for (const id of ["alerts", "sources", "cluster"]) draw(id, panels[id](live.status.one ?? { sources: [], ...live.status }));
    for (const id of ["adaptive", "breakers", "blocks", "rules"]) draw(id, panels[id](live.status, live));
    drawMore(live);
  }

  let generation = 0;
  let eagerUntil = 0;
  const follow = (path, period, use) => repeat(period, async () => {
    const asked = generation;
    const answer = await ask(path + query()).catch((error) => {
      lost.set(path, { message: error.message, since: lost.get(path)?.since ?? Date.now() });
      onError?.(error);
    });
    if (answer) lost.delete(path);
    if (answer && asked === generation) use(answer);
    redraw();
  });
  const polls = [
    follow("traffic", () => 1000, (reading) => live.history.update((live.reading = reading))),
    follow("status", () => (performance.now() < eagerUntil ? 400 : 2000), (status) => (live.status = status)),
  ];

  // refresh asks again at once, and more often for a while, since a change is
  // expected. It ignores the answers that are on their way.
  function refresh({ newCharts = false } = {}) {
    generation++;
    eagerUntil = performance.now() + 4000;
    if (newCharts) live.history = new History();
    for (const hurry of polls) hurry();
    redraw();
  }

  const changing = (change) => (argument) => {
    change(argument);
    redraw();
  };
  Object.assign(actions, {
    layout: changing((layout) => Object.assign(view, { layout, starts: {} })),
    order: changing((order) => Object.assign(view, { order, starts: {} })),
    fold: changing((name) => view.folded.delete(name) || view.folded.add(name)),
    turn: changing((to) => (view.starts[to.split(" ")[0]] = Number(to.split(" ")[1]))),
    choose(name) {
      view.chosen = name === view.chosen ? undefined : name;
      redraw();
      document.querySelector("tr.detail")?.scrollIntoView({ block: "nearest" });
    },
  });
  byId("filter").addEventListener("input", changing(() => (view.starts = {})));
  addEventListener("pageshow", () => setTimeout(redraw)); // after the browser has filled the filter in
  return live;
}
