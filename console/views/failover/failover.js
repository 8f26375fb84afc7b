// One member: what is placed there, and the ways of taking it out of service, with the consequences shown first.

/** @import {Cluster} from "../../api/types.js" */
import { getCluster, listClusters, listPendingChanges } from "../../api/gateway.js";
import { go, href } from "../../routes.js";
import { h, refill } from "../../ui/dom.js";
import { formatRef } from "../../ui/format.js";
import { field, select } from "../../ui/forms.js";
import { card, row, tabs } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { emptyState, notice, warningNotice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { appLink, badge, muted } from "../../ui/values.js";
import { clusterBadges } from "../cluster-badges.js";
import { clusterOptions, noClusters } from "../inputs.js";
import { impactTable } from "./blast-radius.js";
import { clustersPage } from "./clusters-page.js";
import { drainForm, failbackForm } from "./drain.js";
import { evictionCard } from "./evictions.js";
import { cordonButton, taintForm, taintTable } from "./taints.js";
import { unjoinForm } from "./unjoin.js";

const TASKS = [
  ["", "Taints and evictions"],
  ["drain", "Drain and bring back"],
  ["unjoin", "Unjoin"],
];

/** @param {import("../../routes.js").Visit} visit */
export function failoverView({ query, signal }) {
  /** @param {Cluster[]} clusters */
  function draw(clusters) {
    if (clusters.length === 0) return noClusters();
    const name = query.cluster ?? clusters[0].name;
    const choice = select(clusterOptions(clusters), name, {
      name: "cluster",
      onchange: () => go("failover", { ...query, cluster: choice.value }),
    });
    return [
      h("div", { class: "toolbar" }, field("Member", choice)),
      clusterPanel(name, clusters, query.tab ?? "", signal),
    ];
  }
  return clustersPage("failover", loader({ read: () => listClusters(signal), draw, signal }).element);
}

/**
 * @param {string} name
 * @param {Cluster[]} clusters
 * @param {string} task
 * @param {AbortSignal} signal
 */
function clusterPanel(name, clusters, task, signal) {
  const onChanged = () => details.refresh();
  /** @type {Cluster | undefined} */
  let latest;

  function taskForms() {
    if (task === "unjoin") return unjoinForm(name, signal);
    if (task === "drain") return [drainForm(name, clusters, signal), failbackForm(name, signal)];
    return taintForm(name, () => latest, onChanged, signal);
  }

  const links = TASKS.map(([tab, label]) => ({
    label,
    href: href("failover", { cluster: name, tab }),
    isCurrent: tab === task,
  }));
  const forms = h(
    "div",
    { class: "stack", hidden: true },
    tabs("Task", links),
    h("div", { class: "columns" }, taskForms()),
  );
  const placed = h("div");
  async function read() {
    const cluster = await getCluster(name, signal);
    // A pause keeps a placed copy from being written, as after an eviction.
    const held = cluster.placed?.some(({ paused }) => paused)
      ? await optional(listPendingChanges({ clusters: name, timeout: "3s" }, signal))
      : {};
    const missing = held.answer?.items
      .filter(({ state }) => state === "missing")
      .map(({ object }) => formatRef(object));
    return { cluster, missing: new Set(missing) };
  }

  /** @param {Awaited<ReturnType<typeof read>>} state */
  function draw({ cluster, missing }) {
    forms.hidden = false;
    latest = cluster;
    refill(placed, card("Placed here", placedTable(cluster, missing)));
    return [
      warningNotice(cluster.warnings),
      card(
        { title: name, aside: row(clusterBadges(cluster), cordonButton(cluster, onChanged, signal)) },
        !cluster.ready && notice("bad", "It is not ready", h("p", {}, cluster.message)),
        taintTable(cluster, onChanged, signal),
      ),
      cluster.evictions.length > 0 && evictionCard(cluster, onChanged, signal),
      cluster.pendingDeletions.length > 0 &&
        card("To be removed as soon as Karmada can reach it", impactTable(cluster.pendingDeletions)),
    ];
  }
  const details = loader({ read, draw, signal, everyMs: 5000 });
  return [details.element, forms, placed];
}

/**
 * @param {Cluster} cluster
 * @param {Set<string>} missing What is placed there and does not exist there.
 */
function placedTable({ placed = [], placedCount }, missing) {
  if (placedCount === undefined) return emptyState("Unknown", "You may not list bindings.");
  if (placed.length === 0) return emptyState("Karmada places nothing here");
  const list = table("Placed templates", placed, [
    ["Template", (it) => appLink(it.object)],
    ["Dispatching", (it) => (it.paused ? badge("Paused", "warn") : muted("On"))],
    [
      "Replicas",
      (it) => (missing.has(formatRef(it.object)) ? badge("None until the resume", "bad") : (it.replicas ?? muted("–"))),
      "number",
    ],
  ]);
  return h("div", { class: "bounded" }, list);
}
