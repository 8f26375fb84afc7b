// What a rollout or a resume sends to the members if it goes on now.

/** @import {Job, PendingChange} from "../../api/types.js" */
import { listPendingChanges } from "../../api/gateway.js";
import { formatRef } from "../../ui/format.js";
import { wavesOf } from "./job-text.js";

/**
 * The clusters that a rollout reaches from this wave on, before it next waits for a person.
 * @param {Job} job
 * @param {number} firstWave
 */
export function clustersUntilApproval(job, firstWave) {
  const waves = wavesOf(job).slice(firstWave);
  const gate = waves.findIndex((it) => it.requireApproval);
  return waves.slice(0, gate < 0 ? undefined : gate + 1).flatMap((it) => it.clusters);
}

/**
 * @param {Job} job
 * @param {string[]} clusters With none, all of the job's.
 * @returns {Promise<PendingChange[]>}
 */
export async function pendingFor({ request, objects = [] }, clusters) {
  const { pauseId, workload, policy } = request ?? {};
  const { items } = await listPendingChanges({ pauseId, namespace: (workload ?? policy)?.namespace, clusters });
  if (pauseId) return items;
  /** @param {Pick<PendingChange, "object" | "cluster">} it */
  const place = (it) => `${it.cluster} ${formatRef(it.object)}`;
  const own = new Set(objects.map(place));
  return items.filter((it) => own.has(place(it)));
}
