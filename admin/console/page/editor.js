// The editor of one document: its text, and the way from there to the store.

import { history } from "./changes.js";
import { actions, alert, button, byId, code, draw, h, note, shortRevision } from "./dom.js";
import { lostAlert, runBy } from "./fleet.js";
import { ask } from "./poll.js";
import { step } from "./steps.js";
import { showProblems } from "./textbox.js";

const area = byId("text");
const noRevision = "none";

let live, user, goTo;
let wanted; // the source that the address names
// The draft is the open document: its source, the revision and original text that
// the edit began from, and texts that were set aside. The user's text is in the area.
let draft;
let current; // the step: a review, conflict, error or publication
let versions = {}, openedVersion;
let storedRevision; // as the status last gave it
let busy = false;

const statusOf = (source) => live.status.documents.find((d) => d.source === source);
const canWrite = () => !user.readOnly && Boolean(statusOf(draft?.source)?.writable);

// A text area turns each line ending into \n. The document keeps its own.
const asShown = (text) => text.replace(/\r\n?/g, "\n");
const isEdited = () => Boolean(draft) && area.value !== asShown(draft.original);
function text() {
  if (!isEdited()) return draft.original;
  return draft.original.includes("\r\n") ? area.value.replaceAll("\n", "\r\n") : area.value;
}
const post = (path, more) => ask(path, { source: draft.source, revision: draft.revision, text: text(), ...more });

// Unpublished text outlives a reload, and a visit to another document.
const unpublished = new Map(JSON.parse(sessionStorage.getItem("sluice drafts") ?? "[]"));
function keepDraft() {
  if (isEdited() || draft.setAside.length) unpublished.set(draft.source, { ...draft, text: area.value });
  else unpublished.delete(draft.source);
}
addEventListener("beforeunload", (event) => unpublished.size && event.preventDefault());
addEventListener("pagehide", () => sessionStorage.setItem("sluice drafts", JSON.stringify([...unpublished])));

let checkTimer;
function textChanged() {
  keepDraft();
  showProblems();
  clearTimeout(checkTimer);
  if (!canWrite()) return draw("problems");
  checkTimer = setTimeout(async () => {
    const checkedText = area.value;
    const result = await post("check").catch((error) => ({ error: error.message }));
    if (checkedText === area.value) showProblems(result);
  }, 200);
}

// setText replaces the text. What the user had written is set aside, not lost.
function setText(newText, base = {}) {
  if (isEdited() && asShown(newText) !== area.value) draft.setAside.unshift(area.value);
  Object.assign(draft, base);
  area.value = newText;
  textChanged();
}

const startFrom = ({ text, revision }) => setText(text, { revision, original: text });
const read = (source, revision = "") => ask(`document?${new URLSearchParams({ source, revision })}`);

async function open(source) {
  if (draft?.source === source) return;
  wanted = source;
  [draft, current, versions, area.value] = [undefined, undefined, {}, ""];
  showProblems();
  draw("problems");
  goTo(source);
  const stored = unpublished.get(source) ?? (await read(source));
  draft = { source, original: stored.text, setAside: [], ...stored };
  storedRevision = statusOf(source)?.revision;
  area.value = stored.text;
  textChanged();
  loadHistory();
}

async function loadHistory() {
  const { source } = draft;
  const answer = await ask(`history?${new URLSearchParams({ source })}`).catch((error) => ({ error: error.message }));
  if (source === draft?.source) versions = answer;
  redraw();
}

// run does one piece of work at a time, with the text locked. The work may return the next step.
async function run(work) {
  if (busy) return;
  busy = true;
  redraw();
  const next = await work().catch((error) => ({ error: error.message }));
  busy = false;
  current = next ?? current;
  redraw();
  if (next) {
    byId("step").focus({ preventScroll: true });
    byId("step").scrollIntoView({ block: "nearest" });
  }
}

function review() {
  current = undefined; // a new review has its own risks to accept
  redraw();
  return post("review", { original: draft.original });
}

async function publish() {
  const force = byId("force")?.checked;
  if (force === false) return void byId("force").focus();
  try {
    const published = await post("publish", { force });
    draft.original = text();
    // The store may hold the text in another form, as YAML is stored as JSON.
    startFrom(await read(draft.source).catch(() => ({ text: draft.original, revision: published.revision ?? draft.revision })));
    live.refresh();
    loadHistory();
    return { published };
  } catch (error) {
    if (error.status === 409) {
      const again = await review();
      if (again.conflict) return again;
    }
    throw error;
  }
}

function head() {
  const { documents, instances } = live.status;
  const stored = statusOf(wanted);
  // Documents are told apart by kind where that is enough, since their names are long.
  const label = (d) => (d.kind && documents.filter((other) => other.kind === d.kind).length === 1 ? d.kind : d.source);
  const outdated = draft && isEdited() && stored?.revision && stored.revision !== draft.revision;
  return [
    documents.length > 1 && h("div.tabs", documents.map((d) =>
      button("edit", d.source, { "aria-pressed": d.source === wanted }, code(label(d)), unpublished.has(d.source) && " (edited)"))),
    h("h2", code(wanted)),
    draft && note(draft.revision === noRevision ? "Not published yet. " : `Revision ${shortRevision(draft.revision)} `,
      stored?.revision === draft.revision && runBy(stored, instances), " ",
      !canWrite() && (user.readOnly ?? "This source cannot be written.")),
    outdated && h("p.warn", `Revision ${shortRevision(stored.revision)} has been published since you began. The review shows what changed.`),
    stored?.lost && lostAlert(stored),
    stored?.problem && alert("warn", "The console cannot read the store.", stored.problem),
  ];
}

function redraw() {
  if (wanted === undefined) return;
  area.readOnly = busy || !canWrite();
  byId("text-box").hidden = !draft;
  byId("add-rule").hidden = !canWrite();
  draw("document-head", head());
  draw("editor-buttons", !draft && !busy && button("reopen", undefined, { class: "secondary" }, "Try again"), canWrite() && [
    button("review", undefined, { class: "primary", "aria-disabled": busy }, "Review changes"),
    isEdited() && button("discard", undefined, { class: "secondary" }, "Back to the stored text"),
  ]);
  draw("step", step(current, { stored: statusOf(wanted), instances: live.status.instances, busy }));
  draw("history", draft && history(versions, { canWrite: canWrite(), opened: openedVersion }));
  draw("set-aside", draft?.setAside.length > 0 && [
    h("h2", "Your earlier text", button("dropSetAside", undefined, {}, "Delete it")),
    h("pre", { tabindex: 0 }, draft.setAside[0]),
  ]);
}

export const editor = {
  // start takes the live view, the user, and a function that puts a source in the page's address.
  start(...args) {
    [live, user, goTo] = args;
  },

  // show is called at each redraw of the page, while the address names a source.
  show(source) {
    if (source !== wanted && !busy) {
      wanted = source;
      run(() => open(source));
    } else if (draft && !busy && statusOf(draft.source)?.revision !== storedRevision) {
      storedRevision = statusOf(draft.source)?.revision;
      loadHistory();
      if (!isEdited()) followStore();
    }
    redraw();
  },

  likelySource: () => wanted ?? (live.status.documents.find((d) => d.revision) ?? live.status.documents[0]).source,

  // addRule puts a rule in the text, in a document of its kind if the open one is of another.
  // It throws the reason if the rule is not valid.
  async addRule(kind, rule) {
    let refusal;
    await run(async () => {
      const fitting = live.status.documents.find((d) => d.writable && d.kind === kind);
      if (fitting && statusOf(draft.source).kind !== kind) await open(fitting.source);
      const added = await post("add", { kind, rule }).catch((error) => void (refusal = error));
      if (refusal) return undefined;
      area.value = added.text;
      textChanged();
      return review();
    });
    if (refusal) throw refusal;
  },
};

// followStore shows somebody else's publication, unless the user has begun to type meanwhile.
async function followStore() {
  const before = draft;
  const stored = await read(before.source).catch(() => undefined);
  if (!stored || draft !== before || busy || isEdited() || stored.revision === draft.revision) return;
  if (!current?.published) current = undefined;
  startFrom(stored);
  redraw();
}

area.addEventListener("input", () => {
  current = undefined;
  textChanged();
  redraw();
});

const changing = (change) => (argument) => {
  change(argument);
  redraw();
};

Object.assign(actions, {
  review: () => run(review),
  publish: () => run(publish),
  reopen: () => run(() => open(wanted)),
  cancelStep: changing(() => {
    current = undefined;
    area.focus();
  }),
  discard: () => run(async () => {
    startFrom(await read(draft.source));
    current = undefined;
  }),
  dropSetAside: changing(() => {
    draft.setAside.shift();
    keepDraft();
  }),
  openVersion: changing((revision) => (openedVersion = revision === openedVersion ? undefined : revision)),
  takeTheirs: changing(() => {
    startFrom(current.conflict);
    current = undefined;
    area.focus();
  }),
  keepMine: () => run(() => {
    Object.assign(draft, { revision: current.conflict.revision, original: current.conflict.text });
    keepDraft();
    return review();
  }),
  rollBack: (revision) => run(async () => {
    const [earlier, stored] = await Promise.all([read(draft.source, revision), read(draft.source)]);
    setText(earlier.text, { revision: stored.revision, original: stored.text });
    return review();
  }),
  enforce: (sentence) => run(async () => {
    const enforced = await ask("enforce", { sentence }).catch(async (error) => {
      await open(editor.likelySource()); // to have somewhere to say why
      goTo(wanted);
      throw error;
    });
    await open(enforced.source);
    goTo(enforced.source);
    setText(enforced.text, { revision: enforced.revision, original: (await read(enforced.source, enforced.revision)).text });
    return review();
  }),
});
