// The console: signing in, and moving between the fleet and the editor.

import { actions, alert, button, byId, draw, visible } from "./dom.js";
import { editor } from "./editor.js";
import * as fleet from "./fleet.js";
import { startLiveView } from "./live.js";
import { ask, headers } from "./poll.js";
import { ruleForm } from "./ruleform.js";
import { view } from "./view.js";

// The token lasts as long as the tab. It is no cookie, so no other site can make the browser send it.
const tokenKey = "sluice token";

// The address holds the place, so that Back and links work: #instance=ADDRESS or #edit=SOURCE.
const place = () => new URLSearchParams(location.hash.slice(1));
const go = (to) => (location.hash = new URLSearchParams(to));

async function signIn(token) {
  if (token) headers.Authorization = `Bearer ${token}`;
  try {
    const user = await ask("session");
    if (token) sessionStorage.setItem(tokenKey, token);
    byId("sign-in").hidden = true;
    start(user, Boolean(token));
  } catch (error) {
    if (error.status === 401 || !byId("sign-in").hidden) {
      byId("sign-in").hidden = false;
      byId("sign-in").token.select();
      draw("sign-in-error", token && (error.status === 401 ? "That token is not known." : error.message));
    } else draw("contact", alert("bad", "The console cannot be opened. Reload the page to try again.", error.message));
  }
}

function signOut() {
  sessionStorage.removeItem(tokenKey);
  location.reload();
}

function start(user, byToken) {
  const editing = () => place().has("edit");
  const instance = () => place().get("instance");
  const canWrite = (live) => !user.readOnly && live.status?.documents.some((d) => d.writable);
  const live = startLiveView({
    server: "The console",
    title: () => (instance() ? `${instance()} in the Sluice console` : "Sluice console"),
    query: () => `?${new URLSearchParams({
      ...(instance() && { instance: instance() }),
      ...(view.chosen !== undefined && { resource: view.chosen }),
    })}`,
    onError: (error) => error.status === 401 && byToken && signOut(),
    controls: {
      resource: (name) => canWrite(live) && button("addRuleFor", name, { class: "link" }, "Add a rule"),
      rule: (rule) => canWrite(live) && rule.mode === "shadow" && button("enforce", rule.text, { class: "secondary" }, "Enforce…"),
    },
    drawMore() {
      const tab = (action, on, text) => button(action, undefined, { "aria-pressed": on }, text);
      draw("views", tab("showFleet", !editing(), "Fleet"), live.status.documents.length > 0 && tab("edit", editing(), "Rules"));
      draw("caption", fleet.caption(live.status, instance()));
      if (editing()) {
        editor.show(place().get("edit"));
        ruleForm.show();
        return;
      }
      draw("fleet-alerts", fleet.alerts(live.status, instance()));
      draw("instances", fleet.instances(live, instance()));
      draw("documents", fleet.documents(live.status));
    },
  });
  editor.start(live, user, (source) => go({ edit: source }));
  ruleForm.start(live);

  let charted = instance();
  function showPlace() {
    byId("editor-view").hidden = !editing();
    byId("fleet-view").hidden = byId("filter").hidden = editing();
    live.refresh({ newCharts: charted !== instance() });
    charted = instance();
    scrollTo(0, 0);
  }
  addEventListener("hashchange", showPlace);
  showPlace();

  draw("user", visible(user.name), user.readOnly && ", read-only", byToken && button("signOut", undefined, { class: "link" }, "Sign out"));
  Object.assign(actions, {
    signOut,
    showFleet: () => go({}),
    showInstance: (address) => go(address === instance() ? {} : { instance: address }),
    edit: (source) => go({ edit: source ?? editor.likelySource() }),
    addRuleFor(resource) {
      addEventListener("hashchange", () => ruleForm.begin(resource), { once: true });
      actions.edit();
    },
  });
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(event.target.token.value.trim());
});
signIn(sessionStorage.getItem(tokenKey));
