// Orders the cells that API servers print, which are mostly text, by what they mean.

import { parseSpan } from "../../ui/format.js";

/** @typedef {number | string | undefined} SortKey */

const NATURAL = new Intl.Collator("en", { numeric: true });
const QUANTITY = /^(\d+(?:\.\d+)?)(?:([kKMGTPE])(i?))?$/;
// "2/3" and "4 (5m ago)" count by their first number.
const LEADING_COUNT = /^(\d+)(?:\/\d+$| \()/;

/**
 * @param {unknown} cell
 * @returns {SortKey} Undefined for a cell with no value.
 */
export function sortKeyOf(cell) {
  if (typeof cell === "number") return cell;
  const text = String(cell ?? "");
  if (text === "" || text === "<none>" || text === "<unknown>") return undefined;
  const seconds = parseSpan(text);
  if (seconds !== undefined) return seconds;
  const [, amount, prefix, binary] = QUANTITY.exec(text) ?? LEADING_COUNT.exec(text) ?? [];
  if (amount === undefined) return text.toLowerCase();
  return Number(amount) * (binary ? 1024 : 1000) ** (prefix ? "KMGTPE".indexOf(prefix.toUpperCase()) + 1 : 0);
}

/**
 * Numbers come before text. Cells with no value come last in either direction.
 * @param {SortKey} a
 * @param {SortKey} b
 * @param {1 | -1} direction
 */
export function compareKeys(a, b, direction) {
  if (a === b) return 0;
  if (a === undefined || b === undefined) return a === undefined ? 1 : -1;
  if (typeof a !== typeof b) return typeof a === "number" ? -direction : direction;
  return direction * (typeof a === "number" ? a - Number(b) : NATURAL.compare(a, String(b)));
}
