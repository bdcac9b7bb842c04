// Differences between documents, in words, and a document's history.

import { badge, button, count, h, note, number, shortRevision, visible } from "./dom.js";
import { view } from "./view.js";

const total = ({ added, changed, removed }) => added + changed + removed;

export function summary(changes) {
  const parts = ["added", "changed", "removed"].filter((how) => changes[how]).map((how) => `${count(changes[how], "rule")} ${how}`);
  return parts.join(", ") || "No rule changes";
}

function change({ old: before, new: after, fields }) {
  if (!before) return h("div.change", badge("good", "added"), h("p", after));
  if (!after) return h("div.change", badge("bad", "removed"), h("p", before));
  return h("div.change", badge("warn", "changed"), h("div",
    h("p", after),
    before !== after && note(`Before: ${before}`),
    note(visible((fields ?? []).map((f) => `${f.name}: ${f.old || "none"} → ${f.new || "none"}`).join(", ")))));
}

export function changeList(changes, most = Infinity) {
  const shown = (changes.list ?? []).slice(0, most);
  return [shown.map(change), total(changes) > shown.length && note(`And ${number(total(changes) - shown.length)} more.`)];
}

// history draws the answer of the request of that name. opened is the version whose changes are all shown.
export function history({ versions, onlySeen, error }, { canWrite, opened }) {
  const page = view.page("history", versions ?? [], 5);
  const when = (v) => [v.time && new Date(v.time).toLocaleString("en-GB"), v.author && `by ${visible(v.author)}`].filter(Boolean).join(" ");
  return [
    h("h2", "History", page.controls),
    error && h("p.bad", visible(error)),
    onlySeen && note(`${visible(onlySeen)} These are the revisions that this console has seen.`),
    page.items.map((v) => h("div.item", { "data-key": v.revision },
      h("div.head", h("b", v.revision ? `Revision ${shortRevision(v.revision)}` : "Deleted"),
        v === versions[0] ? badge("plain", "current")
          : canWrite && v.revision && !v.refused && button("rollBack", v.revision, { class: "link" }, "Roll back to this…")),
      when(v) && note(when(v)),
      v.refused ? h("p.bad", `Not valid: ${visible(v.refused)}`)
        : v.oldest ? note(`The oldest known, with ${count(v.changes.added, "rule")}.`)
          : total(v.changes) ? changeList(v.changes, opened === v.revision ? Infinity : 3) : note("Only its text changed."),
      !v.oldest && total(v.changes) > 3 &&
        button("openVersion", v.revision, { class: "link" }, opened === v.revision ? "Show fewer" : "Show more"))),
    versions?.length === 0 && note("Nothing has been published."),
  ];
}
