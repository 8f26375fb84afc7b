/** @import {Cluster, Pause, Usage} from "../../api/types.js" */
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { capitalized, countOf, formatBytes, formatCpu, formatTaint } from "../../ui/format.js";
import { facts, row } from "../../ui/layout.js";
import { badge, bar, labelChips, muted } from "../../ui/values.js";
import { clusterBadges } from "../cluster-badges.js";

/**
 * @param {Cluster} cluster
 * @param {Usage} [usage]
 * @param {Pause[]} [pauses]
 */
export function clusterCard(cluster, usage, pauses) {
  const { name, ready, version, mode, region, capacity, placedCount, taints, evictions, pendingDeletions } = cluster;
  const nodes = capacity && capacity.nodes > 0 && `${capacity.readyNodes} of ${countOf(capacity.nodes, "node")} ready`;
  const about = [version, mode && capitalized(mode), region, nodes].filter(Boolean).join(" · ");
  const holding = pauses?.filter((it) => it.allClusters || it.clusters.includes(name));

  const failover = href("failover", { cluster: name });
  return h(
    "section",
    { class: `card cluster ${ready ? "" : "failing"}`, "aria-label": name },
    h("div", {}, h("div", { class: "card-head" }, h("h2", {}, name), row(clusterBadges(cluster))), muted(about)),
    !ready && h("p", { class: "notice bad" }, cluster.message || "Karmada has no report from it."),
    usage && load(name, usage),
    facts(
      [
        ["Placed", placedCount === undefined ? undefined : countOf(placedCount, "template")],
        [
          "Pauses",
          holding &&
            (holding.length > 0 ? h("a", { href: href("releases") }, countOf(holding.length, "pause")) : muted("None")),
        ],
        ["Taints", taints.length === 0 ? muted("None") : h("span", { class: "chips" }, taints.map(taintBadge))],
        ["Evicting", evictions.length > 0 && h("a", { href: failover }, countOf(evictions.length, "object"))],
        [
          "To remove",
          pendingDeletions.length > 0 && h("a", { href: failover }, countOf(pendingDeletions.length, "object")),
        ],
        ["Labels", Object.keys(cluster.labels).length > 0 && labelChips(cluster.labels)],
      ],
      "pairs",
    ),
    h(
      "div",
      { class: "card-foot" },
      h("a", { href: href("resources", { cluster: name }) }, "Pods"),
      h("a", { href: failover }, "Drain, taint or unjoin"),
    ),
  );
}

/** @param {import("../../api/types.js").Taint} taint */
const taintBadge = (taint) => badge(formatTaint(taint), taint.effect === "NoExecute" ? "bad" : "warn");

/**
 * @param {string} name
 * @param {Usage} usage
 */
function load(name, { totals, clusters }) {
  const sum = totals?.clusters.find((it) => it.name === name);
  if (!sum) {
    const cause = clusters.find((it) => it.name === name)?.message;
    return h("p", { class: "muted" }, `No CPU or memory figures${cause ? `: ${cause}` : "."}`);
  }
  return [
    gauge("CPU", sum.cpuMillicores, sum.capacity?.cpuMillicores, formatCpu),
    gauge("Memory", sum.memoryBytes, sum.capacity?.memoryBytes, formatBytes),
  ];
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number | undefined} size
 * @param {(amount: number) => string} format
 */
function gauge(label, used, size, format) {
  const fraction = size ? used / size : 0;
  const isSameUnit = size && format(used).split(" ")[1] === format(size).split(" ")[1];
  const amount = isSameUnit ? format(used).split(" ")[0] : format(used);
  const text = size ? `${amount} of ${format(size)} · ${Math.floor(fraction * 100)}%` : format(used);
  const tone = fraction >= 0.9 ? "bad" : fraction >= 0.75 ? "warn" : "info";
  return h(
    "div",
    { class: "gauge" },
    h("span", {}, label),
    muted(text),
    size ? bar({ label, fraction, text, tone }) : undefined,
  );
}
