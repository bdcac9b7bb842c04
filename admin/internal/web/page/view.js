// The view is what the reader has chosen to see.

import { button, byId, h, number } from "./dom.js";

export const view = {
  layout: "list",
  order: "blocked",
  chosen: undefined, // the resource in the charts
  folded: new Set(), // entrances
  starts: {}, // the first item shown of each list

  // The filter is read from its field, which the browser fills in after Back.
  get filter() {
    return byId("filter").value.trim().toLowerCase();
  },

  // filtered returns the items of which some text fits the filter.
  filtered(items, textsOf) {
    const { filter } = this;
    return filter ? items.filter((item) => textsOf(item).some((text) => text?.toLowerCase().includes(filter))) : items;
  },

  // page returns one page of a list, so that the document stays small however
  // long the list is, and the controls that turn it.
  page(list, all, size) {
    const last = Math.max(0, Math.ceil(all.length / size) - 1) * size;
    const start = Math.min(this.starts[list] ?? 0, last);
    const items = all.slice(start, start + size);
    // aria-disabled, unlike disabled, lets the button keep the keyboard's focus.
    const turn = (to, label, text) =>
      button("turn", `${list} ${to}`, { "aria-label": label, "aria-disabled": to < 0 || to > last }, text);
    const controls = last > 0 && h("span.pager", { "data-key": "pager" },
      `${number(start + 1)}–${number(start + items.length)} of ${number(all.length)}`,
      turn(start - size, "Previous page", "‹"), turn(start + size, "Next page", "›"));
    return { items, controls };
  },
};
