// The workloads that are under Karmada.

/** @import {ResourceItem, ResourceList} from "../../api/types.js" */
import { pageOfResources } from "../../api/gateway.js";
import { go, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { field, submitButton, textInput } from "../../ui/forms.js";
import { page, pageLinks } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, failedClustersNotice, warningNotice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { badge } from "../../ui/values.js";
import { namespaceIn } from "../../viewer.js";

const KINDS = "Deployment,StatefulSet,DaemonSet,CronJob,Job";
const PAGE_SIZE = 100;

/** @param {import("../../routes.js").Visit} visit */
export function appsView(visit) {
  const { query } = visit;
  const namespace = namespaceIn(query);
  const search = textInput({ name: "search", value: query.search, placeholder: "Any" });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    go("apps", { namespace: query.namespace, search: search.value.trim() });
  }
  return page(
    {
      title: "Apps",
      lead: `The workloads ${namespace ? `of ${namespace} ` : ""}that have a template on the control plane.`,
    },
    h(
      "form",
      { class: "toolbar", onsubmit, "aria-label": "Filters" },
      field("Name contains", search),
      submitButton("Search", ""),
    ),
    h("div", { class: "card" }, appList(namespace, visit)),
  );
}

/**
 * @param {string} namespace
 * @param {import("../../routes.js").Visit} visit
 */
export function appList(namespace, { query, signal }) {
  return loader({
    read: () =>
      pageOfResources(KINDS, { namespace, search: query.search, pageSize: PAGE_SIZE, pageToken: query.page }, signal),
    draw: (list) => [
      failedClustersNotice(list.clusters, "Some kinds of workload could not be listed"),
      warningNotice(list.warnings),
      list.items.length > 0
        ? appTable(list)
        : emptyState(
            query.search ? "No app matches" : "Karmada has no app here yet",
            h("a", { href: href("migrate", { namespace }) }, "See what can be adopted"),
          ),
      pageLinks("apps", query, list.nextPageToken),
    ],
    signal,
    everyMs: 10_000,
  }).element;
}

/** @param {ResourceList} list */
function appTable({ items, columns }) {
  /** @type {(heading: string) => (item: ResourceItem) => string} */
  const printed = (heading) => (item) => String(item.cells?.[columns.findIndex(({ name }) => name === heading)] ?? "–");
  return table("Apps", items, [
    ["App", ({ type, namespace, name }) => h("a", { href: href("app", { type, namespace, name }) }, name)],
    ["Namespace", (item) => item.namespace],
    ["Kind", (item) => item.type, "nowrap"],
    [
      "Ready pods",
      (item) => [
        // Karmada sums the members' pods, but not their wanted counts, so "5/2" would mislead.
        printed("Ready")(item).split("/")[0],
        " ",
        Boolean(item.staleClusters?.length) &&
          badge("Stale", "warn", `It counts old reports from ${item.staleClusters?.join(", ")}`),
      ],
      "nowrap",
    ],
    ["Age", printed("Age"), "number"],
  ]);
}
