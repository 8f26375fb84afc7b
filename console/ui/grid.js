// A table of any length. Only the rows in sight are in the page, so its cost does not grow with the list.

/** @import {Child} from "./dom.js" */
import { fill, h } from "./dom.js";

/**
 * @template Row
 * @typedef {{name: string, width: number, share?: number, draw: (row: Row) => Child}} GridColumn It has `width` at least, and
 *   `share` of what is left over.
 */

/** @typedef {{name: string, direction: 1 | -1}} Sorting */

/** Sizes are given for the usual 16 px text, and grow with the browser's. */
const SCALE = parseFloat(getComputedStyle(document.documentElement).fontSize) / 16;
const ROW_HEIGHT = Math.round(36 * SCALE);
const SPARE_ROWS = 8;

/** @template {{key: string}} Row */
export class Grid {
  #head = h("div", { class: "grid-row grid-head", role: "row", "aria-rowindex": 1 });
  #body = h("div", { class: "grid-body", role: "rowgroup" });
  /** @type {Row[]} */
  #rows = [];
  /** @type {GridColumn<Row>[]} */
  #columns = [];
  /** @type {Map<string, HTMLElement>} */
  #drawn = new Map();
  /** The keyboard's place is a row and not a position, so that it stays on its object while others come and go. */
  #activeKey = "";
  #options;

  /** @param {{label: string, onOpen: (row: Row) => void, onSort: (name: string) => void, isDimmed: (row: Row) => boolean}} options */
  constructor(options) {
    this.#options = options;
    this.element = h(
      "div",
      { class: "grid", role: "grid", tabindex: 0, "aria-label": options.label, "data-scroll": "grid" },
      this.#head,
      this.#body,
    );
    this.element.style.setProperty("--row-height", `${ROW_HEIGHT}px`);
    this.element.addEventListener("scroll", () => this.#drawRows(false));
    this.element.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#drawRows(false)).observe(this.element);
  }

  /**
   * @param {Row[]} rows
   * @param {GridColumn<Row>[]} columns
   * @param {Sorting} sorting
   */
  show(rows, columns, sorting) {
    const names = (/** @type {GridColumn<Row>[]} */ list) => list.map((it) => it.name).join();
    if (names(columns) !== names(this.#columns)) this.#drawHead(columns);
    columns.forEach(({ name }, index) => {
      const order = sorting.direction > 0 ? "ascending" : "descending";
      this.#head.children[index].ariaSort = name === sorting.name ? order : null;
    });
    [this.#rows, this.#columns] = [rows, columns];
    this.element.ariaRowCount = String(rows.length + 1);
    this.#body.style.height = `${rows.length * ROW_HEIGHT}px`;
    this.#drawRows(true);
  }

  scrollToTop() {
    this.element.scrollTop = 0;
    this.#activeKey = "";
  }

  /** @param {GridColumn<Row>[]} columns */
  #drawHead(columns) {
    const sorter = (/** @type {string} */ name) =>
      h("button", { type: "button", onclick: () => this.#options.onSort(name) }, name);
    fill(
      this.#head,
      columns.map(({ name }) => h("div", { role: "columnheader" }, sorter(name))),
    );
    this.element.style.setProperty(
      "--columns",
      columns.map(({ width, share = width }) => `minmax(${width * SCALE}px, ${share}fr)`).join(" "),
    );
    this.element.style.setProperty("--least-width", `${SCALE * columns.reduce((sum, it) => sum + it.width, 0)}px`);
  }

  /** @param {boolean} mayHaveChanged Whether rows that are drawn already have to be checked. */
  #drawRows(mayHaveChanged) {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const inSight = this.#rows.slice(first, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    const drawn = new Map();
    inSight.forEach((row, offset) => {
      const before = this.#drawn.get(row.key);
      const fresh = before && !mayHaveChanged ? before : this.#drawRow(row, first + offset);
      if (before && before !== fresh) adopt(before, fresh);
      drawn.set(row.key, before ?? fresh);
    });
    for (const [key, element] of this.#drawn) if (!drawn.has(key)) element.remove();
    [...drawn.values()].forEach((element, index) => {
      if (this.#body.children[index] !== element) this.#body.insertBefore(element, this.#body.children[index] ?? null);
    });
    this.#drawn = drawn;
    this.#body.style.paddingTop = `${first * ROW_HEIGHT}px`;
    this.#markActive();
  }

  /**
   * @param {Row} row
   * @param {number} index
   */
  #drawRow(row, index) {
    const cells = this.#columns.map((column) => {
      const cell = h("div", { role: "gridcell" }, column.draw(row));
      cell.title = cell.textContent ?? "";
      return cell;
    });
    const look = `grid-row ${this.#options.isDimmed(row) ? "dimmed" : ""}`;
    return h("div", { class: look, role: "row", id: `row-${index}`, "aria-rowindex": index + 2 }, cells);
  }

  #markActive() {
    for (const [key, element] of this.#drawn) element.ariaSelected = key === this.#activeKey ? "true" : null;
    const active = this.#drawn.get(this.#activeKey);
    if (active) this.element.setAttribute("aria-activedescendant", active.id);
    else this.element.removeAttribute("aria-activedescendant");
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== this.element || this.#rows.length === 0) return;
    const current = this.#rows.findIndex((it) => it.key === this.#activeKey);
    if (event.key === "Enter" && current >= 0) return this.#options.onOpen(this.#rows[current]);
    const pageful = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 1;
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: pageful, PageUp: -pageful, Home: -Infinity, End: Infinity }[
      event.key
    ];
    if (step === undefined) return;
    event.preventDefault();
    const from = current >= 0 ? current : Math.ceil(this.element.scrollTop / ROW_HEIGHT) - 1;
    const index = Math.max(0, Math.min(this.#rows.length - 1, from + step));
    this.#activeKey = this.#rows[index].key;
    // The head covers one row's height at the top.
    const lowest = (index + 2) * ROW_HEIGHT - this.element.clientHeight;
    this.element.scrollTop = Math.min(index * ROW_HEIGHT, Math.max(lowest, this.element.scrollTop));
    this.#drawRows(false);
  }
}

/**
 * Brings a row up to date cell by cell. Replacing it whole would swallow a click that is under way.
 * @param {HTMLElement} row
 * @param {HTMLElement} fresh
 */
function adopt(row, fresh) {
  Object.assign(row, { id: fresh.id, className: fresh.className, ariaRowIndex: fresh.ariaRowIndex });
  const cells = [...fresh.children];
  if (cells.length !== row.children.length) return fill(row, cells);
  cells.forEach((cell, index) => cell.isEqualNode(row.children[index]) || row.children[index].replaceWith(cell));
}
