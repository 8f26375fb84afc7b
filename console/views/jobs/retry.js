/** @import {Job} from "../../api/types.js" */
import { steerJob } from "../../api/gateway.js";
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
      // The job's own findings were accepted at its start. A refusal brings the new ones.
      const { impact = [], planId } = await steerJob(job.id, "retry", { accept, dryRun: true });
      return { findings: [], impact, planId, pending: await shipment(job) };
    },
    draw: ({ impact, pending }) => [
      h("p", {}, "It passes over what it has finished for good. The rest is planned again, with your rights."),
      isUnjoin ? unjoinRadius(impact) : pending ? pendingChanges(pending) : resultTable(job.objects ?? []),
    ],
    essence: ({ planId, pending }) => [planId, pending],
    send: (accept) => steerJob(job.id, "retry", { accept }),
    onDone,
    signal,
  });
}

/** @param {Job} job */
async function shipment(job) {
  if (job.kind === "rollout") return pendingFor(job, clustersUntilApproval(job, 0));
  if (job.kind === "resume") return pendingFor(job, job.request?.clusters ?? []);
  return undefined;
}
