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
 * Fills `body` a part at a time, and returns the button that adds the next part.
 * @template T
 * @param {string} label
 * @param {T[]} items
 * @param {HTMLElement} body
 * @param {(item: T) => HTMLElement} draw
 */
function inParts(label, items, body, draw) {
  const more = h("button", { type: "button", class: "button small" });
  /** @param {number} count */
  function show(count) {
    for (const item of items.slice(body.childElementCount, count)) body.append(draw(item));
    more.hidden = items.length <= count;
    more.textContent = more.hidden ? "" : `Show more (${formatNumber(items.length - count)} left)`;
  }
  more.addEventListener("click", () => {
    expanded.set(label, body.childElementCount + ROWS_AT_A_TIME);
    show(body.childElementCount + ROWS_AT_A_TIME);
  });
  show(expanded.get(label) ?? ROWS_AT_A_TIME);
  return more;
}

/**
 * A plain table. On a phone each row becomes a block, in which the cells name their columns.
 * @template T
 * @param {string} label
 * @param {T[]} items
 * @param {[heading: string, cell: (item: T) => Child, look?: "number" | "nowrap" | "prose"][]} columns
 */
export function table(label, items, columns) {
  const body = h("tbody");
  const more = inParts(label, items, body, (item) =>
    h(
      "tr",
      {},
      columns.map(([heading, cell, look]) => h("td", { class: look, "data-heading": heading }, cell(item))),
    ),
  );
  const head = h(
    "tr",
    {},
    columns.map(([heading, , look]) => h("th", { scope: "col", class: look }, heading)),
  );
  return h("div", { class: "table" }, h("table", { "aria-label": label }, h("thead", {}, head), body), more);
}

/**
 * @template T
 * @param {string} label
 * @param {T[]} items
 * @param {(item: T) => Child} draw
 */
export function longList(label, items, draw) {
  const list = h("ul", { class: "entries", "aria-label": label });
  return [list, inParts(label, items, list, (item) => h("li", { class: "stack tight" }, draw(item)))];
}
