// Orders the cells that API servers print, which are mostly text, by what they mean.

/** @typedef {number | string | undefined} SortKey */

/** @type {Record<string, number>} */
const SECONDS = { s: 1, m: 60, h: 3600, d: 86_400, y: 365 * 86_400 };
const DURATION = /^(?:\d+[smhdy])+$/;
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
  if (DURATION.test(text)) {
    return [...text.matchAll(/(\d+)(\D)/g)].reduce((sum, [, count, unit]) => sum + Number(count) * SECONDS[unit], 0);
  }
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
  return a < b ? -direction : direction;
}
