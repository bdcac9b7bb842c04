// The form that adds a flow, breaker or quota rule to the editor's text.

import { byId, count, draw, h, number, visible } from "./dom.js";
import { editor } from "./editor.js";

const form = byId("rule-form");
const fields = form.elements;
const numberIn = (name) => fields[name].valueAsNumber;
const ratio = () => Number((numberIn("percent") / 100).toPrecision(12));

// For each choice in the form: the kind of rule, and its keys as a document spells them.
const choices = {
  flow: () => ["flow", { count: numberIn("count") }],
  errors: () => ["degrade", { grade: 1, count: ratio(), timeWindow: numberIn("seconds") }],
  slow: () => ["degrade", { grade: 0, count: numberIn("millis"), slowRatioThreshold: ratio(), timeWindow: numberIn("seconds") }],
  quota: () => ["quota", { limit: numberIn("limit"), per: fields.per.value, by: fields.by.value.trim() || undefined }],
};

let live;

export const ruleForm = {
  start(liveView) {
    live = liveView;
  },

  show() {
    for (const set of form.querySelectorAll("fieldset")) set.disabled = !set.dataset.kinds.split(" ").includes(fields.kind.value);
    const series = live.history.all.members.get(fields.resource.value.trim());
    const calls = series?.now.passed + series?.now.blocked;
    const instances = live.status.summed;
    draw("resource-traffic", series
      ? `It has ${number(calls)} calls a second: ${number(calls / instances)} on each of ${count(instances, "instance")}.`
      : fields.resource.value && "No instance has seen a call of this name.");
  },

  // begin fills in the resource, and puts the cursor there once the form is shown.
  begin(resource) {
    fields.resource.value = resource;
    const shown = new ResizeObserver(() => {
      if (!form.checkVisibility()) return;
      shown.disconnect();
      fields.kind.focus();
    });
    shown.observe(form);
  },
};

// suggest offers the busiest resources that fit what has been typed.
function suggest() {
  const typed = fields.resource.value.trim().toLowerCase();
  const fitting = [...live.history.all.members.values()].filter(({ name }) => name.toLowerCase().includes(typed));
  draw("called", fitting.sort((a, b) => b.recent - a.recent).slice(0, 50).map(({ name }) => h("option", { value: name })));
}

fields.resource.addEventListener("focus", suggest);
fields.resource.addEventListener("input", suggest);
form.addEventListener("input", () => ruleForm.show());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [kind, keys] = choices[fields.kind.value]();
  draw("rule-error");
  editor.addRule(kind, { resource: fields.resource.value.trim(), ...keys, mode: fields.shadow.checked ? "shadow" : undefined })
    .catch((error) => draw("rule-error", visible(error.message)));
});
