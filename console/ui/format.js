// Numbers, times and names as text.

/** @import {ObjectRef, Taint} from "../api/types.js" */

/** @param {number} value */
export const formatNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

/**
 * "1 pod", "2,000 pods".
 * @param {number} count
 * @param {string} noun
 */
export const countOf = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} millicores */
export const formatCpu = (millicores) => (millicores < 1000 ? `${millicores}m` : countOf(millicores / 1000, "core"));

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${formatNumber(bytes / 1024 ** power)} ${units[power]}`;
}

/**
 * A length of time in its largest sensible unit, such as `90s`, `5m` or `3d`.
 * @param {number} milliseconds
 */
export function formatSpan(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 120) return `${seconds}s`;
  if (seconds < 2 * 3600) return `${Math.floor(seconds / 60)}m`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3600)}h`;
  return `${Math.floor(seconds / 86_400)}d`;
}

/** @param {{namespace?: string, name: string}} object */
export const qualifiedName = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);

/** @param {ObjectRef} object */
export const formatRef = (object) => `${object.kind} ${qualifiedName(object)}`;

/** @param {Taint} taint */
export const formatTaint = ({ key, value, effect }) => `${key}${value ? `=${value}` : ""}:${effect}`;

/** @param {string} text */
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/**
 * The entries of a field that separates them by commas or spaces.
 * @param {string} [text]
 */
export const splitList = (text = "") => text.split(/[\s,]+/).filter(Boolean);

/**
 * Items by their key, in the order in which the keys first occur.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @returns {[string, T[]][]}
 */
export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups];
}
