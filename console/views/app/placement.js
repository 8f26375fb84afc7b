// Where an app runs, how healthy it is there, and what holds its edits back.

/** @import {ClusterTrace, Trace, WorkloadName} from "../../api/types.js" */
import { listPendingChanges } from "../../api/gateway.js";
import { addressOf, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { card, disclosure, row } from "../../ui/layout.js";
import { optional } from "../../ui/loader.js";
import { emptyState, notice, warningNotice } from "../../ui/notices.js";
import { ownWords } from "../../ui/own-words.js";
import { table } from "../../ui/table.js";
import { badge, muted, stateBadge } from "../../ui/values.js";

/** @param {Trace} trace */
export const placedIn = ({ clusters }) =>
  clusters.filter(({ state }) => state !== "unplaced" && state !== "leaving").map(({ name }) => name);

/**
 * The ids of the pauses that hold it.
 * @param {WorkloadName} template
 * @param {Trace} trace
 * @param {AbortSignal} signal
 */
export async function readHolds(template, { clusters }, signal) {
  if (!clusters.some(({ work }) => work?.suspended)) return [];
  const { answer } = await optional(listPendingChanges({ ...template, timeout: "5s" }, signal));
  return [...new Set(answer?.items.flatMap((held) => held.pauseIds))];
}

/**
 * @param {Trace} trace
 * @param {string[]} holds
 */
export function placementCard({ template, summary, clusters, warnings }, holds) {
  // A copy that was left behind matters as much as one that is placed.
  const isThere = (/** @type {ClusterTrace} */ member) => member.state !== "unplaced" || member.live !== undefined;
  const elsewhere = clusters.filter((member) => !isThere(member));
  const pauses = holds.map((id) =>
    h(
      "a",
      { class: "button small", href: href("pause", { id, namespace: template.namespace }) },
      "See what is pending, or resume",
    ),
  );
  return card(
    "Where it runs",
    holds.length > 0 && notice("warn", "It is paused, so edits do not reach every member", row(pauses)),
    warningNotice(warnings),
    clusters.some(isThere)
      ? table("Copies", clusters.filter(isThere), [
          [
            "Cluster",
            ({ name, live }) => (live ? h("a", { href: href("object", addressOf(template, name)) }, name) : name),
          ],
          ["Delivery", ({ state, stale }) => [stateBadge(state), " ", stale && badge("Stale", "warn")], "nowrap"],
          ["Health", ({ health }) => (health ? stateBadge(health) : muted("–"))],
          [
            "Ready",
            ({ live }) =>
              live?.replicas === undefined ? muted("–") : `${live.readyReplicas ?? 0} of ${live.replicas}`,
            "nowrap",
          ],
          ["Why", ({ explanation }) => ownWords(explanation), "prose"],
        ])
      : emptyState("It runs nowhere", summary),
    elsewhere.length > 0 &&
      disclosure(
        "Why it is not in the other members",
        elsewhere.map(({ explanation }) => h("p", {}, explanation)),
      ),
  );
}
