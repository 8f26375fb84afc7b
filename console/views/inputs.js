// Inputs that several views share, filled from the fleet.

/** @import {Cluster} from "../api/types.js" */
import { listResources } from "../api/gateway.js";
import { emptyState } from "../ui/notices.js";
import { suggestions } from "../ui/forms.js";

/**
 * @param {Cluster[]} clusters
 * @returns {[string, string][]}
 */
export const clusterOptions = (clusters) =>
  clusters.map(({ name, ready }) => [name, ready ? name : `${name} (not ready)`]);

export const noClusters = () =>
  emptyState("Karmada has no member clusters", "Join one with POST /v1/clusters, and it will appear here.");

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
