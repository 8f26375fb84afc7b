// The gateway retries a job without judging its risks again, so the console previews what it would do by now.

/** @import {Finding, Job, MemberImpact, PendingChange} from "../../api/types.js" */
import { steerJob, unjoinCluster } from "../../api/gateway.js";
import { problemOf } from "../../api/problem.js";
import { h } from "../../ui/dom.js";
import { review } from "../../ui/review.js";
import { unjoinRadius } from "../failover/blast-radius.js";
import { resultTable } from "../object-tables.js";
import { pendingChanges } from "../releases/pending.js";
import { titleOf } from "./job-text.js";
import { clustersUntilApproval, pendingFor } from "./shipment.js";

/**
 * @param {Job} job
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
export function retry(job, onDone, signal) {
  const isUnjoin = job.kind === "unjoin";
  review({
    title: `${titleOf("Retry", job)}${job.request?.deleteWorkloads ? ", deleting its workloads" : ""}`,
    action: "Retry",
    isDangerous: isUnjoin || job.kind === "handover",
    typedName: isUnjoin ? job.request?.name : undefined,
    dryRun: async (accept) => {
      await steerJob(job.id, "retry", { dryRun: true });
      return effects(job, accept);
    },
    draw: ({ impact, pending }) => [
      h("p", {}, "It runs again with the same plan, and passes over what it has finished for good."),
      impact ? unjoinRadius(impact) : pending ? pendingChanges(pending) : resultTable(job.objects ?? []),
    ],
    essence: ({ impact, pending }) => [impact?.filter((it) => it.fate === "deleted"), pending],
    send: () => steerJob(job.id, "retry", {}),
    onDone,
    signal,
  });
}

/**
 * @param {Job} job
 * @param {string[]} accept
 * @returns {Promise<{findings?: Finding[], impact?: MemberImpact[], pending?: PendingChange[]}>}
 */
async function effects(job, accept) {
  const { name, deleteWorkloads, clusters = [] } = job.request ?? {};
  if (job.kind === "rollout") return { pending: await pendingFor(job, clustersUntilApproval(job, 0)) };
  if (job.kind === "resume") return { pending: await pendingFor(job, clusters) };
  if (job.kind !== "unjoin") return {};
  try {
    return await unjoinCluster(name, { deleteWorkloads, accept, dryRun: true });
  } catch (error) {
    // The Cluster is gone, and only the tidying is left.
    if (problemOf(error).reason === "CLUSTER_NOT_FOUND") return {};
    throw error;
  }
}
