// What follows an edit: its review, a conflict, a failure, or the fleet taking it up.

import { changeList, summary } from "./changes.js";
import { alert, button, h, note, shortRevision } from "./dom.js";
import { uptake } from "./fleet.js";

const primary = (action, text, attributes) => button(action, undefined, { class: "primary", ...attributes }, text);
const secondary = (action, text) => button(action, undefined, { class: "secondary" }, text);

function review({ changes, identical, risks, note: unchecked, storedError }, busy) {
  if (identical) return [h("h2", "Nothing to publish"), note("The store already holds this text.")];
  return [
    h("h2", `Review: ${summary(changes).toLowerCase()}`),
    changeList(changes),
    storedError && alert("warn", "The stored document is not valid, so it counts as no rules here.", storedError),
    unchecked && alert("warn", "One check could not be made.", unchecked),
    risks?.map((risk) => alert("bad", "Publishing this has a risk.", risk)),
    risks && h("label.choice", h("input", { type: "checkbox", id: "force" }), "I have read the risks. Publish even so."),
    h("div.buttons", primary("publish", busy ? "Publishing…" : "Publish", { "aria-disabled": busy }), secondary("cancelStep", "Cancel")),
  ];
}

function conflict({ revision, changes }) {
  return [
    h("h2", "Somebody else has published meanwhile"),
    h("p", `Nothing was written, and your text is as you left it. The store is now at revision ${shortRevision(revision)}: ${summary(changes).toLowerCase()}.`),
    changeList(changes),
    h("div.buttons", primary("takeTheirs", "Start again from theirs"), secondary("keepMine", "Keep mine, and review")),
    note("If you start again, your text stays on this page to copy from."),
  ];
}

function published({ revision, digest }, stored, instances) {
  return [
    h("h2.good", revision ? `Published as revision ${shortRevision(revision)}` : "Published"),
    stored.digest === digest ? uptake(stored, instances) : note("Reading the store. If this stays, somebody has published again since."),
  ];
}

export function step(current, { stored, instances, busy }) {
  if (current?.error) return [h("h2.bad", "That did not work"), alert("bad", "Your text is as you left it.", current.error)];
  if (current?.conflict) return conflict(current.conflict);
  if (current?.published) return published(current.published, stored, instances);
  return current && review(current, busy);
}
