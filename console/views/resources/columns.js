// The table's columns: where an object is, and then what its API server prints.

/** @import {Column} from "../../api/types.js" */
/** @import {Row} from "./fleet-copy.js" */
/** @import {SortKey} from "./sort-key.js" */
import { CONTROL_PLANE } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { formatSpan, parseSpan } from "../../ui/format.js";
import { badge, muted } from "../../ui/values.js";
import { sortKeyOf } from "./sort-key.js";

/**
 * `textOf` is what a search looks in.
 * @typedef {import("../../ui/grid.js").GridColumn<Row> & {keyOf: (row: Row) => SortKey, textOf: (row: Row) => string}} TableColumn
 */

const SETTLED = /^(Running|Active|Bound|Ready|Available|Complete|Completed|Succeeded)$/;
const BROKEN = /Err|BackOff|Failed|OOM|NotReady|Lost|Evicted|Invalid/;
const ELAPSED_TIMES = ["Last Seen", "First Seen", "Last Schedule"];
/** Replicas differ in the ends of their names, so that much is never cut off. */
const NAME_TAIL = 7;

/** @type {Record<string, {width: number, share?: number}>} */
const SIZES = {
  Ready: { width: 70 },
  Status: { width: 150 },
  Type: { width: 85 },
  Message: { width: 220, share: 1200 },
};

/**
 * @param {string} type
 * @param {Row} row
 */
export const objectHref = (type, { cluster, namespace, name }) => href("object", { type, cluster, namespace, name });

/**
 * @param {object} table
 * @param {string} table.type
 * @param {Column[]} table.printed
 * @param {boolean} table.isWide
 * @param {boolean} table.hasNamespaces
 * @param {boolean} table.hasManaged Pods have no such column: Karmada manages only their owners.
 * @param {(row: Row) => boolean} table.isStale
 * @returns {TableColumn[]}
 */
export function tableColumns({ type, printed, isWide, hasNamespaces, hasManaged, isStale }) {
  // An event's name tells little, and its API server leaves it out.
  const isNameMinor = printed.some(({ name, priority }) => name === "Name" && priority > 0);
  /** @type {(name: string, width: number, textOf: (row: Row) => string) => TableColumn} */
  const plain = (name, width, textOf) => ({ name, width, textOf, keyOf: textOf, draw: textOf });
  /** @type {(TableColumn | false)[]} */
  const columns = [
    {
      ...plain("Name", isNameMinor ? 110 : 220, (row) => row.name),
      share: isNameMinor ? 110 : 600,
      draw: (row) =>
        h(
          "a",
          { href: objectHref(type, row), tabindex: -1, class: "long-name", "aria-label": row.name },
          withTail(row.name),
        ),
    },
    hasNamespaces && plain("Namespace", 120, (row) => row.namespace),
    {
      ...plain("Cluster", 110, (row) => row.cluster),
      draw: (row) => h("span", { class: "long-name" }, staleBadge(row, isStale(row)), withTail(row.cluster)),
    },
    ...printed.map(
      (column, index) => column.name !== "Name" && (isWide || column.priority === 0) && printedColumn(column, index),
    ),
    hasManaged && {
      ...plain("Managed", 90, ({ cluster, managed }) => (cluster === CONTROL_PLANE ? "" : managed ? "Yes" : "No")),
      draw: ({ cluster, managed }) => cluster !== CONTROL_PLANE && (managed ? badge("Yes", "info") : muted("No")),
    },
  ];
  return columns.filter((column) => column !== false);
}

/** @param {string} name */
const withTail = (name) => [h("span", {}, name.slice(0, -NAME_TAIL)), h("span", {}, name.slice(-NAME_TAIL))];

/**
 * A printed time is as old as the event that brought it, so the time since is added.
 * @param {string} cell Such as `5m`, or `3 (5m ago)`.
 * @param {number} elapsedMs
 */
export const advanced = (cell, elapsedMs) =>
  cell.replace(/^\w+$|(?<=\()\w+(?= ago\)$)/, (span) => {
    const seconds = parseSpan(span);
    return seconds === undefined ? span : formatSpan(seconds * 1000 + elapsedMs);
  });

/**
 * @param {Column} column
 * @param {number} index
 * @returns {TableColumn}
 */
function printedColumn({ name, type }, index) {
  const isTime = type === "date" || ELAPSED_TIMES.includes(name);
  /** @param {Row} row */
  function textOf({ cells, createdAt, receivedAt }) {
    const cell = cells?.[index] ?? "";
    const text = typeof cell === "object" ? JSON.stringify(cell) : String(cell);
    if (name === "Age" && createdAt) return formatSpan(Date.now() - createdAt);
    return isTime || name === "Restarts" ? advanced(text, Date.now() - receivedAt) : text;
  }
  /** @param {Row} row */
  function keyOf({ cells, createdAt, receivedAt }) {
    const key = sortKeyOf(cells?.[index]);
    if (name === "Age") return -createdAt || undefined;
    return isTime && typeof key === "number" ? key * 1000 - receivedAt : key;
  }
  const least = name === "Age" || isTime || type === "integer" ? 64 : 110;
  return {
    name,
    ...(SIZES[name] ?? { width: Math.max(least, name.length * 7 + 34) }),
    textOf,
    keyOf,
    draw: (row) => drawCell(name, textOf(row)),
  };
}

/**
 * @param {string} column
 * @param {string} text
 */
function drawCell(column, text) {
  if (text === "" || text === "<none>") return text && muted("–");
  if (column === "Status")
    return h("span", { class: `dot ${SETTLED.test(text) ? "good" : BROKEN.test(text) ? "bad" : "warn"}` }, text);
  return ["Object", "Message"].includes(column) ? h("span", { class: "two-lines" }, text) : text;
}

/**
 * @param {Row} row
 * @param {boolean} isStale
 */
function staleBadge({ staleClusters = [] }, isStale) {
  if (isStale) return badge("stale", "warn", "This is the last that was heard of it");
  return (
    staleClusters.length > 0 &&
    badge("stale", "warn", `Its status includes old reports from ${staleClusters.join(", ")}`)
  );
}
