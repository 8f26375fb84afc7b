// The fleet at a glance: what is wrong, and then each member.

/** @import {Cluster, Pause, Usage} from "../../api/types.js" */
import { listClusters, listPauses, nodeTotals } from "../../api/gateway.js";
import { h } from "../../ui/dom.js";
import { formatBytes, formatCpu } from "../../ui/format.js";
import { card, page, tally } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { notice, warningNotice } from "../../ui/notices.js";
import { namespaceIn, viewer } from "../../viewer.js";
import { appList } from "../app/apps.js";
import { noClusters } from "../inputs.js";
import { clusterCard } from "./cluster-card.js";
import { healthCard } from "./health.js";
import { heaviestPods } from "./heaviest-pods.js";

/** @param {import("../../routes.js").Visit} visit */
export function fleetView(visit) {
  const { query, signal } = visit;
  const namespace = namespaceIn(query);
  return page(
    {
      title: "Fleet",
      lead: namespace ? `What bears on the namespace ${namespace}.` : "Its problems, members and load.",
    },
    healthCard(namespace, visit),
    viewer.seesClusters ? members(namespace, signal) : card("Your apps", appList(namespace, { query: {}, signal })),
    heaviestPods(namespace, visit),
  );
}

/**
 * @param {string} namespace
 * @param {AbortSignal} signal
 */
function members(namespace, signal) {
  return loader({
    read: () =>
      Promise.all([listClusters(signal), optional(nodeTotals(signal)), optional(listPauses(namespace, signal))]),
    draw: ([clusters, usage, pauses]) => {
      if (clusters.length === 0) return noClusters();
      // Trouble comes first, so that it is on the first screen of a large fleet.
      const ordered = clusters.toSorted((a, b) => Number(a.ready) - Number(b.ready));
      return [
        figures(clusters, usage.answer, pauses.answer),
        usage.problem && notice("warn", "CPU and memory are unknown", h("p", {}, usage.problem.detail)),
        pauses.problem && notice("warn", "Pauses are unknown", h("p", {}, pauses.problem.detail)),
        warningNotice(usage.answer?.warnings),
        h(
          "div",
          { class: "cluster-grid" },
          ordered.map((it) => clusterCard(it, usage.answer, pauses.answer)),
        ),
      ];
    },
    signal,
    everyMs: 10_000,
  }).element;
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
