// Takes a cluster out of service, with the consequences shown first.

/** @import {Cluster} from "../../api/types.js" */
import { CONTROL_PLANE, getCluster, listClusters } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { card, page, row, tabs } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, notice, warningNotices } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { badge, muted, objectLink } from "../../ui/values.js";
import { clusterBadges } from "../cluster-badges.js";
import { noClusters } from "../inputs.js";
import { impactTable } from "./blast-radius.js";
import { evictionCard } from "./evictions.js";
import { cordonButton, taintForm, taintTable } from "./taints.js";
import { unjoinForm } from "./unjoin.js";

/** @param {import("../../routes.js").Visit} visit */
export function failoverView({ query, signal }) {
  const choice = h("div");
  /** @param {Cluster[]} clusters */
  function draw(clusters) {
    if (clusters.length === 0) return noClusters();
    const chosen = query.cluster ?? clusters[0].name;
    const links = clusters.map(({ name, ready }) => ({
      label: ready ? name : `${name} (not ready)`,
      href: href("failover", { cluster: name }),
      isCurrent: name === chosen,
    }));
    fill(choice, tabs("Cluster", links));
    return clusterPanel(chosen, signal);
  }
  return page(
    { title: "Failover", lead: "Cordon, taint or unjoin a cluster. You see the blast radius before anything happens." },
    choice,
    loader({ read: () => listClusters(signal), draw, signal }).element,
  );
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
function clusterPanel(name, signal) {
  const onChanged = () => details.refresh();
  const forms = h(
    "div",
    { class: "columns", hidden: true },
    taintForm(name, onChanged, signal),
    unjoinForm(name, signal),
  );
  /** @param {Cluster} cluster */
  function draw(cluster) {
    forms.hidden = false;
    return [
      warningNotices(cluster.warnings),
      card(
        { title: name, aside: row(clusterBadges(cluster), cordonButton(cluster, onChanged, signal)) },
        !cluster.ready && notice("bad", "It is not ready", h("p", {}, cluster.message)),
        taintTable(cluster, onChanged, signal),
      ),
      cluster.evictions.length > 0 && evictionCard(cluster, onChanged, signal),
      cluster.pendingDeletions.length > 0 &&
        card("To be removed as soon as Karmada can reach it", impactTable(cluster.pendingDeletions)),
      card("Placed here", placedTable(cluster)),
    ];
  }
  const details = loader({ read: () => getCluster(name, signal), draw, signal, everyMs: 5000 });
  return [details.element, forms];
}

/** @param {Cluster} cluster */
function placedTable({ placed = [], placedCount }) {
  if (placedCount === undefined) return emptyState("Unknown", "You may not list bindings.");
  if (placed.length === 0) return emptyState("Karmada places nothing here");
  const list = table("Placed templates", placed, [
    ["Template", (it) => objectLink(it.object, CONTROL_PLANE, "trace")],
    ["Dispatching", (it) => (it.paused ? badge("Paused", "warn") : muted("On"))],
    ["Replicas", (it) => it.replicas ?? muted("–"), "number"],
  ]);
  return h("div", { class: "bounded" }, list);
}
