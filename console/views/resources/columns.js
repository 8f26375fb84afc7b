// The table's columns: where an object is, and then what its API server prints.

/** @import {Column} from "../../api/types.js" */
/** @import {Row} from "./fleet-copy.js" */
import { CONTROL_PLANE } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { formatSpan } from "../../ui/format.js";
import { badge, muted } from "../../ui/values.js";
import { sortKeyOf } from "./sort-key.js";

/**
 * @typedef {import("../../ui/grid.js").GridColumn<Row> & {keyOf: (row: Row) => import("./sort-key.js").SortKey}} TableColumn
 */

const SETTLED = /^(Running|Active|Bound|Ready|Available|Complete|Completed|Succeeded)$/;
const BROKEN = /Err|BackOff|Failed|OOM|NotReady|Lost|Evicted|Invalid/;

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
  /** @type {(TableColumn | false)[]} */
  const columns = [
    {
      name: "Name",
      width: 260,
      keyOf: (it) => it.name,
      draw: (it) => h("a", { href: objectHref(type, it), tabindex: -1 }, it.name),
    },
    hasNamespaces && { name: "Namespace", width: 140, keyOf: (it) => it.namespace, draw: (it) => it.namespace },
    {
      name: "Cluster",
      width: 140,
      keyOf: (it) => it.cluster,
      draw: (it) => [staleBadge(it, isStale(it)), " ", it.cluster],
    },
    ...printed.map((it, index) => it.name !== "Name" && (isWide || it.priority === 0) && printedColumn(it, index)),
    hasManaged && { name: "Managed", width: 90, keyOf: (it) => Number(!it.managed), draw: managedMark },
  ];
  return columns.filter((it) => it !== false);
}

/**
 * @param {Column} column
 * @param {number} index
 * @returns {TableColumn}
 */
function printedColumn({ name, type }, index) {
  /** @param {Row} row */
  const textOf = ({ cells }) => {
    const cell = cells?.[index] ?? "";
    return typeof cell === "object" ? JSON.stringify(cell) : String(cell);
  };
  if (name === "Age") {
    // The printed age is as old as its event.
    const draw = (/** @type {Row} */ it) => (it.createdAt ? formatSpan(Date.now() - it.createdAt) : textOf(it));
    return { name, width: 70, keyOf: (it) => -it.createdAt || undefined, draw };
  }
  const isShort = type === "integer" || name === "Ready";
  return {
    name,
    width: Math.max(isShort ? 70 : name === "Status" ? 150 : 120, name.length * 7 + 34),
    keyOf: (it) => sortKeyOf(it.cells?.[index]),
    draw: (it) => (name === "Status" ? statusMark(textOf(it)) : textOf(it) === "<none>" ? muted("–") : textOf(it)),
  };
}

/** @param {string} text */
const statusMark = (text) =>
  text && h("span", { class: `dot ${SETTLED.test(text) ? "good" : BROKEN.test(text) ? "bad" : "warn"}` }, text);

/** @param {Row} row */
const managedMark = ({ cluster, managed }) =>
  cluster !== CONTROL_PLANE && (managed ? badge("Yes", "info") : muted("No"));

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
