// The fleet at a glance.

/** @import {Cluster, Pause, Usage} from "../../api/types.js" */
import { listClusters, listPauses, nodeTotals } from "../../api/gateway.js";
import { h } from "../../ui/dom.js";
import { formatBytes, formatCpu } from "../../ui/format.js";
import { page, tally } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { notice, warningNotices } from "../../ui/notices.js";
import { noClusters } from "../inputs.js";
import { clusterCard } from "./cluster-card.js";
import { heaviestPods } from "./heaviest-pods.js";

/** @param {import("../../routes.js").Visit} visit */
export function fleetView({ query, signal }) {
  const overview = loader({
    read: () => Promise.all([listClusters(signal), optional(nodeTotals(signal)), optional(listPauses(signal))]),
    draw: ([clusters, usage, pauses]) => {
      if (clusters.length === 0) return noClusters();
      // Trouble comes first, so that it is on the first screen of a large fleet.
      const ordered = clusters.toSorted((a, b) => Number(a.ready) - Number(b.ready));
      return [
        figures(clusters, usage.answer, pauses.answer?.items),
        usage.problem && notice("warn", "CPU and memory are unknown", h("p", {}, usage.problem.detail)),
        pauses.problem && notice("warn", "Pauses are unknown", h("p", {}, pauses.problem.detail)),
        warningNotices([...(usage.answer?.warnings ?? []), ...(pauses.answer?.warnings ?? [])]),
        h(
          "div",
          { class: "cluster-grid" },
          ordered.map((it) => clusterCard(it, usage.answer, pauses.answer?.items)),
        ),
      ];
    },
    signal,
    everyMs: 10_000,
  });
  return page(
    { title: "Fleet", lead: "Each member's readiness, load, taints and pauses." },
    overview.element,
    heaviestPods(query.heaviest === "memory" ? "memory" : "cpu", signal),
  );
}

/**
 * @param {Cluster[]} clusters
 * @param {Usage} [usage]
 * @param {Pause[]} [pauses]
 */
function figures(clusters, usage, pauses) {
  const ready = clusters.filter((it) => it.ready).length;
  const fleet = usage?.totals?.fleet;
  const caveat = usage?.partial ? ", where measured" : "";
  return tally([
    {
      label: "clusters ready",
      value: `${ready} of ${clusters.length}`,
      tone: ready === clusters.length ? "good" : "bad",
    },
    { label: `CPU in use${caveat}`, value: fleet ? formatCpu(fleet.cpuMillicores) : "–" },
    { label: `memory in use${caveat}`, value: fleet ? formatBytes(fleet.memoryBytes) : "–" },
    {
      label: pauses?.length === 1 ? "pause in force" : "pauses in force",
      value: pauses?.length ?? "–",
      tone: pauses && "warn",
    },
  ]);
}
