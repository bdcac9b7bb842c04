// What the status says: sources, cluster, breakers, rules and blocks.

import { badge, code, count, h, number, span, visible } from "./dom.js";

const brief = (revision) => visible(revision.length > 12 ? `${revision.slice(0, 12)}…` : revision);
const none = (text) => h("p.quiet", text);
const alert = (tone, title, detail) =>
  h(`div.alert.${tone}`, h("strong", title), detail && h("pre", detail.split("\n").map(visible).join("\n")));

export const lostAlert = (error) =>
  alert("bad", "This instance does not answer. What follows is the last that it said.", String(error));

export function alerts({ sources, cluster, time }) {
  return [
    sources.map((s) => {
      const inForce = s.revision ? `Revision ${brief(s.revision)} stays in force.` : "It has no rules in force.";
      return [
        s.lastRefusal?.current && alert("bad",
          [`Refused ${span(s.lastRefusal.at, time)} ago: revision ${brief(s.lastRefusal.revision)} of `, code(s.source), `. ${inForce}`],
          s.lastRefusal.reason),
        s.health !== "ok" && alert("warn", [code(s.source), ` is ${s.health}. ${inForce}`], s.problem),
      ];
    }),
    cluster && !cluster.connected &&
      alert("warn", "Redis is away. Cluster rules are on their fallback.", cluster.problem),
  ];
}

export function sources({ sources, time }) {
  const state = (s) => {
    if (s.lastRefusal?.current) return badge("bad", "refused");
    return badge(s.health === "ok" ? "good" : "warn", s.health);
  };
  return [
    h("h2", "Sources"),
    sources.map((s) => h("div.item",
      h("div.head", code(s.source), state(s)),
      h("p.quiet", s.revision
        ? `Revision ${brief(s.revision)}, ${count(s.rules, "rule")}, applied ${span(s.appliedAt, time)} ago`
        : "No document in force",
      s.fromCopy && " from the last good copy"))),
    !sources.length && none("No source is reported."),
  ];
}

export function cluster({ cluster: c }) {
  return c && [
    h("h2", "Cluster"),
    h("div.item",
      h("div.head", code(c.namespace), c.connected ? badge("good", "connected") : badge("warn", "fallback")),
      h("p.quiet", [count(c.fleetSize, "instance"), count(c.roundTrips, "Redis call"), count(c.fallbacks, "fallback")].join(", "))),
  ];
}

export function breakers({ breakers, time }, view) {
  const tones = { closed: "good", "half-open": "warn", open: "bad" };
  const page = view.page("breakers", breakers.filter((b) => view.shows(b.resource)), 5);
  const next = (b) => Date.parse(b.retryAt) > Date.parse(time) ? `Probes in ${span(time, b.retryAt)}.` : "The next call probes.";
  return [
    h("h2", "Circuit breakers", page.controls),
    page.items.map((b) => h("div.item",
      h("div.head", code(b.resource), b.shadow && badge("plain", "shadow"), badge(tones[b.state], b.state)),
      b.retryAt && h("p", next(b)),
      h("p.quiet", b.rule))),
    !page.items.length && none("None on a resource that has had calls."),
  ];
}

// byRule sums the seconds of each rule and resource, so that a busy rule does not hide the rest.
function byRule(blocks) {
  return [...Map.groupBy(blocks, (b) => JSON.stringify([b.rule, b.resource])).values()].map((seconds) =>
    ({ ...seconds[0], count: seconds.reduce((sum, b) => sum + b.count, 0), seconds: seconds.length }));
}

export function blocks({ blocks }, view) {
  const page = view.page("blocks", byRule(blocks).filter((b) => view.shows(b.resource, b.rule, b.origin)), 5);
  return [
    h("h2", "Recent blocks", page.controls),
    page.items.map((b) => h("div.item",
      h("div.head", code(b.resource), b.shadow && badge("plain", "shadow"),
        h("time.quiet", new Date(b.time).toLocaleTimeString("en-GB"))),
      h("p", h(b.shadow ? "b" : "b.blocked", count(b.count, "call")), ` in ${b.seconds} s: ${b.reason}`),
      b.origin && h("p", "One came from ", code(b.origin)),
      b.rule && h("p.quiet", b.rule))),
    !page.items.length && none("No call has been refused."),
  ];
}

function doubt(rule) {
  if (rule.unshared) return `Enforced by this instance alone: ${rule.unshared}`;
  if (!rule.unmatched) return undefined;
  if (!rule.nearest) return "No call has matched it.";
  if (rule.nearest === rule.resource) return "No call has matched it since it was loaded, though the resource has had calls.";
  return ["No call has matched it. The nearest name seen is ", code(rule.nearest), "."];
}

export function rules({ rules, sources }, view) {
  const rank = (r) => (r.unshared || r.nearest ? 2 : r.blocked ? 1 : 0);
  const shown = rules.filter((r) => view.shows(r.resource, r.text)).sort((a, b) => rank(b) - rank(a));
  const page = view.page("rules", shown, 15);
  return [
    h("h2", "Rules in force", page.controls),
    page.items.length ? h("table",
      h("thead", h("tr", h("th.kind", "Kind"), h("th", "Rule"), h("th.number", "Blocked"))),
      h("tbody", page.items.map((r) => h("tr",
        h("td", badge("plain", r.kind)),
        h("td.prose", r.text, r.mode !== "enforce" && [" ", badge("plain", r.mode)],
          doubt(r) && h("p.doubt", doubt(r)),
          (sources.length !== 1 || r.sources.some((name) => name !== sources[0].source)) &&
            h("p.quiet", visible(r.sources.join(", ")))),
        h("td.number", number(r.blocked))))))
      : none(rules.length ? "No rule fits the filter." : "There are no rules, so every call passes."),
  ];
}
