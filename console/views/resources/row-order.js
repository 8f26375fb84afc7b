/** @import {Row} from "./fleet-copy.js" */
/** @import {SortKey} from "./sort-key.js" */
import { compareKeys } from "./sort-key.js";

/** @typedef {{row: Row, key: SortKey}} Entry */

/** Keeps rows sorted as they change. Only the changed ones are sorted anew, and then merged with the rest. */
export class RowOrder {
  /** @type {Entry[]} */
  #entries = [];
  /** A changed object arrives as a new Row, so identity tells what is placed already. @type {WeakSet<Row>} */
  #placed = new WeakSet();
  #keyOf;
  #direction;

  /**
   * @param {(row: Row) => SortKey} keyOf
   * @param {1 | -1} direction
   */
  constructor(keyOf, direction) {
    this.#keyOf = keyOf;
    this.#direction = direction;
  }

  /** @param {Map<string, Row>} rows */
  sorted(rows) {
    const kept = this.#entries.filter(({ row }) => rows.get(row.key) === row);
    const fresh = [];
    for (const row of rows.values()) {
      if (this.#placed.has(row)) continue;
      this.#placed.add(row);
      fresh.push({ row, key: this.#keyOf(row) });
    }
    this.#entries = this.#merged(
      kept,
      fresh.sort((a, b) => this.#compare(a, b)),
    );
    return this.#entries.map((it) => it.row);
  }

  /**
   * @param {Entry[]} left
   * @param {Entry[]} right
   */
  #merged(left, right) {
    const merged = [];
    let [l, r] = [0, 0];
    while (l < left.length && r < right.length)
      merged.push(this.#compare(left[l], right[r]) < 0 ? left[l++] : right[r++]);
    return merged.concat(left.slice(l), right.slice(r));
  }

  /**
   * Ties go by identity, so that equal rows never trade places.
   * @param {Entry} a
   * @param {Entry} b
   */
  #compare(a, b) {
    return compareKeys(a.key, b.key, this.#direction) || (a.row.key < b.row.key ? -1 : 1);
  }
}
