// What is paused, and a form to pause more.

/** @import {Pause, PendingChange} from "../../api/types.js" */
import { listPauses, listPendingChanges } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { countOf } from "../../ui/format.js";
import { card, disclosure, page, row } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { emptyState, failedClustersNotice, notice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { badge, muted, relativeTime } from "../../ui/values.js";
import { namespaceIn } from "../../viewer.js";
import { listMembers } from "../inputs.js";
import { recentJobs } from "../jobs/job-table.js";
import { pauseForm } from "./pause-form.js";
import { heldClusters, pauseTarget } from "./pause-text.js";
import { pendingChanges } from "./pending.js";

/** @param {import("../../routes.js").Visit} visit */
export function releasesView(visit) {
  const { query, signal } = visit;
  const namespace = namespaceIn(query);
  const pauses = loader({
    read: () =>
      Promise.all([listPauses(namespace, signal), optional(listPendingChanges({ namespace, timeout: "5s" }, signal))]),
    draw: ([items, { answer, problem }]) => {
      const heldOutside = answer?.items.filter((it) => it.pauseIds.length === 0) ?? [];
      return [
        problem && notice("warn", "What is pending is unknown", h("p", {}, problem.detail)),
        failedClustersNotice(answer?.clusters ?? [], "What is pending in these clusters is unknown"),
        items.length > 0
          ? pauseTable(items, namespace, answer?.items)
          : emptyState("Nothing is paused", "Edits on the control plane reach the members at once."),
        heldOutside.length > 0 && disclosure("What the external suspensions hold", pendingChanges(heldOutside)),
      ];
    },
    signal,
    everyMs: 10_000,
  });
  // Whoever may not list the clusters can still pause in all of them.
  const newPause = loader({
    read: () => optional(listMembers(namespace, signal)),
    draw: ({ answer = [] }) => pauseForm(answer, namespace, visit),
    signal,
  });
  return page(
    {
      title: "Releases",
      lead: "Hold edits back from the members, see what is pending, and let it through at once or in waves.",
    },
    card(namespace ? `Paused now in ${namespace}` : "Paused now", pauses.element),
    card("New pause", newPause.element),
    recentJobs("Recent releases", ["rollout", "revert", "pause", "resume"], namespace, signal),
  );
}

/**
 * @param {Pause[]} pauses
 * @param {string} namespace
 * @param {PendingChange[]} [pending]
 */
function pauseTable(pauses, namespace, pending) {
  /** @param {Pause} pause */
  function outlook({ id, external, breaches, overdue }) {
    if (external) return badge("External", "plain", "Set outside the gateway. Lift it by editing the object.");
    const held = pending?.filter((it) => it.pauseIds.includes(id));
    const changes = held?.filter((it) => it.state !== "current" && it.state !== "unknown").length;
    const isUnknown = !held || held.some((it) => it.state === "unknown");
    return row(
      changes ? badge(countOf(changes, "change"), "warn") : !isUnknown && muted("Nothing"),
      isUnknown && badge("Unknown", "warn"),
      breaches.length > 0 && badge("Breached", "bad"),
      overdue && badge("Overdue", "warn"),
    );
  }
  return table("Pauses", pauses, [
    [
      "What",
      (it) =>
        it.external ? pauseTarget(it) : h("a", { href: href("pause", { id: it.id, namespace }) }, pauseTarget(it)),
      "prose",
    ],
    ["Clusters", heldClusters],
    ["Pending", outlook, "nowrap"],
    ["Reason", (it) => it.reason || muted("–")],
    ["By", (it) => it.owner],
    ["Since", (it) => relativeTime(it.createdAt), "nowrap"],
    ["Expires", (it) => relativeTime(it.expiresAt), "nowrap"],
  ]);
}
