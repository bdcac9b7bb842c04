// What the status says: sources, cluster, adaptive limits, breakers, blocks and rules.
// The console's status has the same form, with the number of instances in each item.

import { alert, badge, clock, code, count, h, note, number, shortRevision, span, visible } from "./dom.js";
import { view } from "./view.js";

const onInstances = ({ instances }) => instances && ` on ${count(instances, "instance")}`;

// A {kind} source has a document for every kind. Those that nobody has published are left out.
const inUse = (sources) => sources.filter((s) => !s.unused);

export function alerts({ sources, cluster, evictions, time }) {
  return [
    inUse(sources).map((s) => {
      const inForce = s.fromBaseline ? "The program's baseline rules are in force."
        : s.revision ? `Revision ${shortRevision(s.revision)} stays in force.` : "It has no rules in force.";
      return [
        s.lastRefusal?.current && alert("bad",
          [`Refused ${span(s.lastRefusal.at, time)} ago: revision ${shortRevision(s.lastRefusal.revision)} of `, code(s.source), `. ${inForce}`],
          s.lastRefusal.reason),
        s.health !== "ok" && alert("warn", [code(s.source), ` is ${s.health}. ${inForce}`], s.problem),
        s.copyProblem && alert("warn",
          ["The last good copy of ", code(s.source), " cannot be written. A restart in an outage would run older rules."], s.copyProblem),
      ];
    }),
    cluster && !cluster.connected &&
      alert("warn", "Redis is unreachable. Shared rules use their fallback.", cluster.problem),
    evictions > 0 && alert("warn",
      `The engine has dropped ${count(evictions, "live count")} for lack of room, so some calls may have passed a limit. See core.WithRoom.`),
  ];
}

export function sources({ sources, time }) {
  const state = (s) => {
    if (s.lastRefusal?.current) return badge("bad", "refused");
    return badge(s.health === "ok" ? "good" : "warn", s.health);
  };
  return sources.length > 0 && [
    h("h2", "Sources"),
    inUse(sources).map((s) => h("div.item",
      h("div.head", code(s.source), state(s)),
      note(s.fromBaseline ? `The program's baseline, ${count(s.rules, "rule")}` : s.revision
        ? `Revision ${shortRevision(s.revision)}, ${count(s.rules, "rule")}, applied ${span(s.appliedAt, time)} ago`
        : "No document in force",
      s.fromCopy && " from the last good copy"))),
  ];
}

export function cluster({ cluster: c }) {
  return c && [
    h("h2", "Cluster"),
    h("div.item",
      h("div.head", code(c.namespace), c.connected ? badge("good", "connected") : badge("warn", "fallback")),
      note([count(c.fleetSize, "instance"), count(c.roundTrips, "Redis call"), count(c.fallbacks, "fallback")].join(", ")),
      c.fleetAssumed && h("p.warn", "The number of instances is assumed, since Redis has never answered."),
      c.outages + c.restored > 0 && note(`${count(c.outages, "outage")}, ${count(c.restored, "lost counter")} put back`),
      c.forgotten > 0 && h("p.warn", `${count(c.forgotten, "live count")} dropped for lack of room.`)),
  ];
}

export function adaptive({ adaptive: limits }) {
  const shown = view.filtered(limits, (l) => [l.resource, l.origin, l.rule]).toSorted((a, b) => b.limiting - a.limiting);
  const page = view.page("adaptive", shown, 5);
  const refused = (l) => Object.entries(l.refused).filter(([, n]) => n).map(([priority, n]) => `${number(n)} ${priority}`).join(", ");
  return limits.length > 0 && [
    h("h2", "Adaptive limits", page.controls),
    page.items.map((l) => h("div.item",
      h("div.head", l.resource ? code(l.resource) : h("span", "All inbound calls"), l.estimate && badge("plain", "estimate"),
        badge(l.limiting ? "warn" : "good", [l.limiting ? "overloaded" : "not overloaded", onInstances(l)])),
      l.origin && h("p", "For calls from ", code(l.origin)),
      h("p", `${number(l.inFlight)} in flight of ${number(l.limit)} allowed, ${number(l.waiting)} waiting.`,
        l.unloadedMillis && ` Without a backlog a call takes ${number(l.unloadedMillis)} ms.`),
      refused(l) && h("p", `${l.estimate ? "It would have refused" : "Refused"}: ${refused(l)}.`),
      note(l.rule))),
    !page.items.length && note("No adaptive limit fits the filter."),
  ];
}

export function breakers({ breakers, time }) {
  const tones = { closed: "good", "half-open": "warn", open: "bad" };
  const page = view.page("breakers", view.filtered(breakers, (b) => [b.resource, b.rule]), 5);
  const next = (b) => Date.parse(b.retryAt) > Date.parse(time) ? `Probes in ${span(time, b.retryAt)}.` : "The next call probes.";
  return [
    h("h2", "Circuit breakers", page.controls),
    page.items.map((b) => h("div.item",
      h("div.head", code(b.resource), b.shadow && badge("plain", "shadow"), badge(tones[b.state], [b.state, onInstances(b)])),
      b.retryAt && h("p", next(b)),
      b.addresses && h("p", visible(b.addresses.join(", ")), b.instances > b.addresses.length && " and others"),
      note(b.rule))),
    !page.items.length && note(breakers.length ? "No breaker fits the filter." : "None on a resource that has had calls."),
  ];
}

// sumBlocks sums the seconds of each rule and resource, so that a busy rule does
// not hide the rest. The seconds come newest first, and need not be adjacent.
export function sumBlocks(blocks) {
  return [...Map.groupBy(blocks, (b) => JSON.stringify([b.rule, b.resource, b.kind])).values()].map((sums) => ({
    ...sums[0],
    count: sums.reduce((total, b) => total + b.count, 0),
    seconds: 1 + Math.round((Date.parse(sums[0].time) - Date.parse(sums.at(-1).time)) / 1000),
  }));
}

export function blocks({ blocks }) {
  const page = view.page("blocks", view.filtered(sumBlocks(blocks), (b) => [b.resource, b.rule, b.origin]), 5);
  return [
    h("h2", "Recent blocks", page.controls),
    page.items.map((b) => h("div.item",
      h("div.head", b.resource ? code(b.resource) : h("span", "Many resources"), b.shadow && badge("plain", "shadow"), h("time.quiet", clock(b.time))),
      h("p", h(b.shadow ? "b" : "b.blocked", count(b.count, "call")), ` in ${number(b.seconds)} s: ${b.reason}`),
      b.origin && h("p", "One came from ", code(b.origin)),
      b.rule && note(b.rule))),
    !page.items.length && note(blocks.length ? "No refusal fits the filter." : "No call has been refused."),
  ];
}

// warning says why a rule may not do what its author meant.
function warning(rule) {
  if (rule.idle) return `It cannot apply: ${visible(rule.idle)}`;
  if (rule.unshared) return `Each instance enforces it alone: ${rule.unshared}`;
  if (!rule.unmatched) return undefined;
  if (!rule.nearest) return "No call has matched it.";
  if (rule.nearest === rule.resource) return "No call has matched it since it was loaded, though the resource has had calls.";
  return ["No call has matched it. The nearest name seen is ", code(rule.nearest), "."];
}

// wouldHaveRefused tells what a shadow rule would have done.
function wouldHaveRefused(rule, blocks) {
  const latest = sumBlocks(blocks.filter((b) => b.rule === rule.text)).slice(0, 3);
  return h("p", `It would have refused ${count(rule.blocked, "call")}.`, latest.map((b) =>
    [` Lately ${number(b.count)} to `, code(b.resource), b.origin && [", one from ", code(b.origin)], "."]));
}

export function rules({ rules, sources = [], blocks, summed }, { controls }) {
  const rank = (r) => (r.idle || r.unshared || r.nearest ? 3 : r.unmatched ? 2 : r.blocked ? 1 : 0);
  const shown = view.filtered(rules, (r) => [r.resource, r.text]).toSorted((a, b) => rank(b) - rank(a));
  const page = view.page("rules", shown, 15);
  const warnings = shown.filter((r) => rank(r) > 1).length;
  const manySources = new Set([...inUse(sources).map((s) => s.source), ...rules.flatMap((r) => r.sources)]).size > 1;
  return [
    h("h2", "Rules in force", warnings > 0 && badge("warn", `${number(warnings)} to check`), page.controls),
    page.items.length ? h("table",
      h("thead", h("tr", h("th.kind", "Kind"), h("th", "Rule"), h("th.number", "Blocked"))),
      h("tbody", page.items.map((r) => h("tr", { "data-key": r.text },
        h("td.kind", badge("plain", r.kind)),
        h("td.prose", r.text, r.mode !== "enforce" && [" ", badge("plain", r.mode)],
          warning(r) && h("p.warn", warning(r)),
          r.instances < summed && h("p.warn", `It is on only ${number(r.instances)} of ${count(summed, "instance")}.`),
          r.mode === "shadow" && wouldHaveRefused(r, blocks),
          manySources && note(visible(r.sources.join(", "))),
          controls.rule?.(r)),
        h(r.mode === "enforce" ? "td.number" : "td.number.quiet", number(r.blocked))))))
      : note(rules.length ? "No rule fits the filter." : summed === 0 ? "No instance has answered." : "There are no rules, so every call passes."),
  ];
}
