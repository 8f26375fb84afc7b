// One live table of a type, across clusters.

/** @import {Sorting} from "../../ui/grid.js" */
/** @import {Row} from "./fleet-copy.js" */
import { remember } from "../../routes.js";
import { h, refill } from "../../ui/dom.js";
import { checkbox, textInput } from "../../ui/forms.js";
import { splitList } from "../../ui/format.js";
import { Grid } from "../../ui/grid.js";
import { page } from "../../ui/layout.js";
import { emptyState, loadingState } from "../../ui/notices.js";
import { namespaceIn } from "../../viewer.js";
import { objectHref, tableColumns } from "./columns.js";
import { listNotices, listSummary } from "./list-status.js";
import { LiveList } from "./live-list.js";
import { RowOrder } from "./row-order.js";
import { scopeQuery, selectionForm } from "./selection-form.js";

// Events may come by the thousand each second, and are drawn together.
const REDRAW_MS = 120;
const AGE_REFRESH_MS = 5000;

/** Each row's text, for the columns with this id. @type {{id: string, texts: WeakMap<Row, string>}} */
let searched = { id: "", texts: new WeakMap() };

/** @param {import("../../routes.js").Visit} visit */
export function resourcesView({ query, signal }) {
  const { cluster = "", labels = "" } = query;
  const namespace = namespaceIn(query);
  const type = query.type || "pods";
  const sort = query.sort || "Name";
  /** @type {Sorting} */
  let sorting = { name: sort.replace(/^-/, ""), direction: sort.startsWith("-") ? -1 : 1 };
  /** @type {{id: string, order: RowOrder} | undefined} */
  let ordering;
  let timer = 0;
  let following = new AbortController();

  const search = textInput({
    type: "search",
    value: query.search,
    placeholder: "Search  ( / )",
    "aria-label": "Search",
    oninput: onRefine,
  });
  const wide = checkbox("All columns", { checked: query.wide === "true", onchange: onRefine });
  const [summary, notices, placeholder] = [
    h("div", { class: "row grow" }),
    h("div", { class: "stack tight" }),
    h("div"),
  ];
  /** @type {Grid<Row>} */
  const grid = new Grid({
    label: type,
    onOpen: (row) => (location.hash = objectHref(type, row)),
    onSort,
    isDimmed: (row) => list.isStale(row),
  });
  const controls = h("div", { class: "grid-bar" }, summary, wide.element, search);
  const frame = h("div", { class: "card flush" }, controls, grid.element, placeholder);
  let list = follow();

  function follow() {
    return new LiveList(type, { ...scopeQuery(cluster), namespace, labelSelector: labels }, drawSoon, following.signal);
  }

  function restart() {
    following.abort();
    following = new AbortController();
    list = follow();
    draw();
  }

  function drawSoon() {
    timer ||= setTimeout(draw, REDRAW_MS);
  }

  function draw() {
    clearTimeout(timer);
    timer = 0;
    const { copy, outage } = list;
    const columns = tableColumns({
      type,
      printed: copy.columns,
      isWide: wide.input.checked,
      hasNamespaces: copy.rows.values().next().value?.namespace !== "",
      hasManaged: [...copy.rows.values()].some((it) => it.managed),
      isStale: (row) => list.isStale(row),
    });
    const column = columns.find((it) => it.name === sorting.name) ?? columns[0];
    const id = JSON.stringify([column.name, sorting.direction, copy.columns]);
    if (ordering?.id !== id) ordering = { id, order: new RowOrder(column.keyOf, sorting.direction) };
    const rows = matching(ordering.order.sorted(copy.rows), columns, search.value);

    frame.hidden = outage !== undefined && copy.rows.size === 0;
    grid.element.hidden = rows.length === 0;
    grid.show(rows, columns, { ...sorting, name: column.name });
    refill(summary, listSummary(list, rows.length));
    refill(notices, listNotices(list, restart));
    refill(placeholder, rows.length === 0 && noRows(list, type));
  }

  /** @param {string} name */
  function onSort(name) {
    sorting = { name, direction: name === sorting.name && sorting.direction === 1 ? -1 : 1 };
    remember({ sort: sorting.direction === 1 ? name : `-${name}` });
    grid.scrollToTop();
    draw();
  }

  function onRefine() {
    remember({ search: search.value, wide: wide.input.checked });
    grid.scrollToTop();
    draw();
  }

  /** @param {KeyboardEvent} event */
  function onShortcut(event) {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    search.focus();
  }

  const ageing = setInterval(drawSoon, AGE_REFRESH_MS);
  signal.addEventListener("abort", () => {
    clearInterval(ageing);
    following.abort();
  });
  document.addEventListener("keydown", onShortcut, { signal });
  draw();
  return page(
    { title: "Resources", class: "full-height" },
    selectionForm({ type, cluster, namespace, labels }, signal),
    notices,
    frame,
  );
}

/**
 * The rows that have every word in the columns that are shown.
 * @param {Row[]} rows
 * @param {import("./columns.js").TableColumn[]} columns
 * @param {string} search
 */
function matching(rows, columns, search) {
  const words = splitList(search.toLowerCase());
  if (words.length === 0) return rows;
  const id = columns.map(({ name }) => name).join();
  if (searched.id !== id) searched = { id, texts: new WeakMap() };
  return rows.filter((row) => {
    // Times move on, and nobody searches for them.
    const text =
      searched.texts.get(row) ??
      columns
        .map((column) => (column.name === "Age" ? "" : column.textOf(row)))
        .join(" ")
        .toLowerCase();
    searched.texts.set(row, text);
    return words.every((word) => text.includes(word));
  });
}

/**
 * @param {LiveList} list
 * @param {string} type
 */
function noRows({ copy }, type) {
  if (!copy.isReady) return loadingState();
  if (copy.rows.size > 0) return emptyState("Nothing matches the search");
  return emptyState(`No ${type} here`, "Any that appear will be shown at once.");
}
