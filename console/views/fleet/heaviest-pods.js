/** @import {PodUsage} from "../../api/types.js" */
import { topPods } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { formatBytes, formatCpu } from "../../ui/format.js";
import { card, tabs } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, failedClustersNotice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { bar } from "../../ui/values.js";

const COUNT = 10;

/**
 * @param {string} namespace
 * @param {import("../../routes.js").Visit} visit
 */
export function heaviestPods(namespace, { query, signal }) {
  const order = query.heaviest === "memory" ? "memory" : "cpu";
  const pods = loader({
    read: () => topPods({ namespace, sortBy: order, pageSize: COUNT }, signal),
    draw: ({ items, clusters }) => [
      failedClustersNotice(clusters, "These clusters' pods are not counted"),
      items.length > 0 ? podTable(items, order) : emptyState("No pod has been measured"),
    ],
    signal,
    everyMs: 10_000,
  });
  const orders = tabs("Order of the pods", [
    { label: "By CPU", href: href("fleet", { ...query, heaviest: undefined }), isCurrent: order === "cpu" },
    { label: "By memory", href: href("fleet", { ...query, heaviest: "memory" }), isCurrent: order === "memory" },
  ]);
  return card({ title: "Heaviest pods", aside: orders }, pods.element);
}

/**
 * @param {PodUsage[]} pods The heaviest first.
 * @param {"cpu" | "memory"} order
 */
function podTable(pods, order) {
  /** @param {PodUsage} pod */
  const weight = (pod) => (order === "cpu" ? pod.cpuMillicores : pod.memoryBytes);
  /** @param {PodUsage} pod */
  function comparison(pod) {
    const fraction = weight(pod) / (weight(pods[0]) || 1);
    return bar({ label: pod.name, fraction, text: `${Math.floor(fraction * 100)}% of the heaviest` });
  }
  return table("Heaviest pods", pods, [
    [
      "Pod",
      ({ cluster, namespace, name }) =>
        h("a", { href: href("object", { type: "pods", cluster, namespace, name }) }, name),
    ],
    ["Namespace", (it) => it.namespace],
    ["Cluster", (it) => it.cluster],
    ["CPU", (it) => formatCpu(it.cpuMillicores), "number"],
    ["Memory", (it) => formatBytes(it.memoryBytes), "number"],
    ["Against the heaviest", comparison],
  ]);
}
