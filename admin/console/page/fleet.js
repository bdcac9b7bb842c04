// The panels about the fleet: its instances, and which of them run each document.

import { alert, badge, button, code, count, h, note, number, shortRevision, span, visible } from "./dom.js";
import { view } from "./view.js";

// The states of an instance, worst first.
const tones = { "no answer": "bad", behind: "warn", waiting: "plain", current: "good" };
const inState = (instances, state) => instances.filter((i) => i.state === state);

export function caption({ instances, one }, chosen) {
  if (!chosen) return count(instances.length, "instance");
  return [visible(chosen), one && `, ${visible(one.host)}, up ${span(one.startedAt, one.time)}`];
}

export const lostAlert = ({ source }) => alert("bad", ["The store has lost ", code(source), ", and instances still run its rules."],
  "Publish the whole document again. Whatever you publish replaces those rules.");

export function alerts({ instances, documents, lookupProblems, one }, chosen) {
  const some = (list) => `${number(list.length)} of ${count(instances.length, "instance")}`;
  const example = ([first]) => [first.address, ...(first.reasons ?? [])].join(": ");
  const [silent, behind] = [inState(instances, "no answer"), inState(instances, "behind")];
  if (chosen) {
    const title = one ? "You see only this instance: " : "This instance does not answer, or is gone: ";
    return alert(one ? "passed" : "bad", [title, code(chosen), " ", button("showFleet", undefined, { class: "secondary" }, "Show the whole fleet")]);
  }
  return [
    lookupProblems?.map((problem) => alert("warn", "A DNS lookup failed.", problem)),
    silent.length > 0 && alert("bad", `No answer from ${some(silent)}. The sums leave them out.`, example(silent)),
    behind.length > 0 && alert("warn", `Not on the newest rules: ${some(behind)}.`, example(behind)),
    documents.filter((d) => d.lost).map(lostAlert),
    documents.filter((d) => d.problem).slice(0, 1).map((d) => alert("warn", "The console cannot read the store.", d.problem)),
  ];
}

export function instances({ status, reading }, chosen) {
  const rates = new Map(reading?.instances.map((row) => [row.name, row.rate]));
  // An API group counts its paths' calls again, which the sum of all resources leaves out.
  const own = (rate, key, joined) => (rate[key] ?? 0) - (view.chosen === undefined ? rate[joined] ?? 0 : 0);
  const rank = (i) => Object.keys(tones).indexOf(i.state);
  const fitting = view.filtered(status.instances, (i) => [i.address, i.host]);
  // A filter that names a resource must not hide the instances that serve it.
  const page = view.page("instances", (fitting.length ? fitting : status.instances).toSorted((a, b) => rank(a) - rank(b)), 6);
  return [
    h("h2", "Instances", page.controls),
    view.chosen !== undefined && note("Their calls to ", code(view.chosen)),
    page.items.map((i) => {
      const rate = rates.get(i.address);
      return h("div.item", { "data-key": i.address },
        h("div.head",
          button("showInstance", i.address, { class: "name", "aria-pressed": i.address === chosen }, code(i.address)),
          badge(tones[i.state], [i.state, i.since && ` for ${span(i.since, status.time)}`])),
        i.host && note(visible(i.host), rate &&
          `: ${number(own(rate, "passed", "joinedPassed"))} passed/s, ${number(own(rate, "blocked", "joinedBlocked"))} blocked/s`),
        i.reasons?.map((reason) => h("p.warn", visible(reason))));
    }),
    !page.items.length && note("None is known yet."),
  ];
}

// runBy says how many instances run a document's revision.
export function runBy(stored, instances) {
  const running = instances.length - Object.keys(stored.behind).length;
  return badge(running === instances.length ? "good" : "warn", `on ${number(running)} of ${count(instances.length, "instance")}`);
}

export function documents({ documents, instances }) {
  const stored = documents.filter((d) => d.revision || d.problem);
  return documents.length > 0 && [
    h("h2", "Documents"),
    stored.map((d) => h("div.item", { "data-key": d.source },
      h("div.head", button("edit", d.source, { class: "name link" }, code(d.source))),
      note(d.revision && [`Revision ${shortRevision(d.revision)} `, runBy(d, instances)], d.problem && [" ", badge("warn", "cannot be read")]))),
    !stored.length && note("None has been published."),
  ];
}

// uptake lists each instance with whether it runs a document, the others first.
export function uptake(stored, instances) {
  const why = (i) => (Object.hasOwn(stored.behind, i.address) ? stored.behind[i.address] : "");
  const page = view.page("uptake", instances.toSorted((a, b) => !why(a) - !why(b)), 10);
  return [
    h("h2", "In force ", runBy(stored, instances), page.controls),
    page.items.map((i) => h("div.item",
      h("div.head", code(i.address), why(i) ? badge("warn", "not yet") : badge("good", "runs it")),
      why(i) && h("p.warn", visible(why(i))))),
  ];
}
