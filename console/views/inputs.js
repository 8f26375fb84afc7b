// Inputs that several views share, filled from the fleet.

import { listClusters, listInventory, listResources } from "../api/gateway.js";
import { href } from "../routes.js";
import { h } from "../ui/dom.js";
import { emptyState } from "../ui/notices.js";
import { checkbox, durationField, fields, suggestions } from "../ui/forms.js";
import { viewer } from "../viewer.js";

/** @typedef {{name: string, ready: boolean}} Member */

/**
 * The members to choose from. Whoever may not list them gets those that answer for their namespace.
 * @param {string} namespace
 * @param {AbortSignal} signal
 * @returns {Promise<Member[]>}
 */
export async function listMembers(namespace, signal) {
  if (viewer.seesClusters) return listClusters(signal);
  const { clusters } = await listInventory({ namespace, pageSize: 1 }, signal);
  return clusters.map(({ name, reason }) => ({ name, ready: reason !== "NOT_READY" }));
}

export const secondPerson = () => checkbox("Someone else must approve it", { name: "second" });

export const STOP_FIRST = "Stop the source first, which is an outage. A single writer needs it";

/** What a move and a drain both ask. */
export function moveOptions() {
  const soak = durationField("Soak", "None", "For the new pods to stay healthy.");
  const timeout = durationField("Timeout", "10m", "For them to turn healthy.");
  const stopFirst = checkbox(STOP_FIRST);
  const second = secondPerson();
  return {
    stopFirst: stopFirst.input,
    element: [fields(soak.element, timeout.element), stopFirst.element, second.element],
    values: () => ({
      soak: soak.value(),
      timeout: timeout.value(),
      stopFirst: stopFirst.input.checked,
      requireOtherApprover: second.input.checked,
    }),
  };
}

/**
 * @param {Member[]} clusters
 * @returns {[string, string][]}
 */
export const clusterOptions = (clusters) =>
  clusters.map(({ name, ready }) => [name, ready ? name : `${name} (not ready)`]);

export const noClusters = () =>
  emptyState("Karmada has no member clusters", h("a", { href: href("join") }, "Join one"));

/**
 * Offers the names of the objects of a type.
 * @param {HTMLInputElement} input
 * @param {() => {type: string} & import("../api/urls.js").Query} selection
 * @param {AbortSignal} signal
 */
export function nameSuggestions(input, selection, signal) {
  return suggestions(input, async () => {
    const { type, ...query } = selection();
    const { items } = await listResources(type, { ...query, timeout: "3s" }, signal);
    return items.map((it) => it.name);
  });
}
