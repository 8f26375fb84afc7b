/** @import {Child} from "./dom.js" */
import { h } from "./dom.js";
import { formatNumber } from "./format.js";

const ROWS_AT_A_TIME = 200;

/** How far the user has opened each table, by label, so that a refresh does not close it. @type {Map<string, number>} */
const expanded = new Map();

export function forgetExpandedTables() {
  expanded.clear();
}

/**
 * A plain table, which shows a long list a part at a time.
 * @template T
 * @param {string} label
 * @param {T[]} items
 * @param {[heading: string, cell: (item: T) => Child, look?: "number" | "nowrap" | "prose"][]} columns
 */
export function table(label, items, columns) {
  const body = h("tbody");
  const more = h("button", { type: "button", class: "button small" });
  /** @param {number} count */
  function show(count) {
    for (const item of items.slice(body.rows.length, count)) {
      body.append(
        h(
          "tr",
          {},
          columns.map(([, cell, look]) => h("td", { class: look }, cell(item))),
        ),
      );
    }
    more.hidden = items.length <= count;
    more.textContent = more.hidden ? "" : `Show more (${formatNumber(items.length - count)} left)`;
  }
  more.addEventListener("click", () => {
    expanded.set(label, body.rows.length + ROWS_AT_A_TIME);
    show(body.rows.length + ROWS_AT_A_TIME);
  });
  show(expanded.get(label) ?? ROWS_AT_A_TIME);
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      columns.map(([heading, , look]) => h("th", { scope: "col", class: look }, heading)),
    ),
  );
  return h("div", { class: "table" }, h("table", { "aria-label": label }, head, body), more);
}
