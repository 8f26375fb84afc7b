// Numbers, times and names as text.

/** @import {ObjectRef, Taint} from "../api/types.js" */

/** @param {number} value */
export const formatNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

/**
 * "1 pod", "2,000 pods".
 * @param {number} count
 * @param {string} noun
 */
export const countOf = (count, noun) => `${formatNumber(count)} ${noun}${formatNumber(count) === "1" ? "" : "s"}`;

/** @param {number} millicores */
export const formatCpu = (millicores) => (millicores < 1000 ? `${millicores}m` : countOf(millicores / 1000, "core"));

/** @param {number} bytes */
export function formatBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let power = 0;
  while (power < units.length - 1 && bytes / 1024 ** power >= 1023.95) power++;
  return `${formatNumber(bytes / 1024 ** power)} ${units[power]}`;
}

/** @type {Record<string, number>} */
const SECONDS = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, y: 365 * 86_400 };
const SPAN_PART = /(\d+(?:\.\d+)?) *(ms|[smhdy]) */g;

/**
 * The seconds in a length of time such as `90s`, `1h30m` or `2d`.
 * @param {string} text
 */
export function parseSpan(text) {
  if (text === "" || text.replace(SPAN_PART, "") !== "") return undefined;
  return [...text.matchAll(SPAN_PART)].reduce((sum, [, count, unit]) => sum + Number(count) * SECONDS[unit], 0);
}

/**
 * A time of day in the reader's zone, which it names.
 * @param {string | number} time
 */
export const formatClock = (time) => CLOCK.format(new Date(time));
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "long" });

/**
 * A JSON Pointer as kubectl spells a field, such as `spec.containers[0].image`.
 * @param {string} pointer
 */
export function formatPath(pointer) {
  const steps = pointer
    .split("/")
    .slice(1)
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
  const spelt = steps.map((step) =>
    /^\d+$/.test(step) ? `[${step}]` : /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return spelt.join("").replace(/^\./, "");
}

/**
 * Ids begin with their time, so it is their ends that differ.
 * @param {string} id
 */
export const shortId = (id) => id.slice(-8);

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
