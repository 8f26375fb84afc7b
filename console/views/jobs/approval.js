/** @import {Job} from "../../api/types.js" */
import { steerJob } from "../../api/gateway.js";
import { h } from "../../ui/dom.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { resultTable } from "../object-tables.js";
import { pendingChanges } from "../releases/pending.js";
import { titleOf } from "./job-text.js";
import { clustersUntilApproval, pendingFor } from "./shipment.js";

/** @param {Job} job */
function nextClusters(job) {
  const nextWave = job.steps.findIndex((it) => it.state !== "succeeded");
  return clustersUntilApproval(job, nextWave);
}

/**
 * What an approval would set off.
 * @param {Job} job
 */
export function waitingReason(job) {
  if (job.steps.every((it) => it.state === "pending"))
    return `It has not begun, and someone other than ${job.retriedBy ?? job.caller} must approve it.`;
  if (job.kind === "rollout")
    return `The waves so far turned healthy. Approving releases the change to ${nextClusters(job).join(", ")}.`;
  if (job.kind === "move") return "Approving lets the move go on. Until its sources shrink, it can be cancelled.";
  const proof = job.approval?.findings.length
    ? "The proof has findings to read."
    : "The proof found no difference between what runs and what Karmada would write.";
  const deletion = job.kind === "handover" ? " deletes the Federated objects, which cannot be undone, and" : "";
  return `${proof} Approving${deletion} lets Karmada take the objects over.`;
}

/**
 * @param {Job} job
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
export function approve(job, onDone, signal) {
  const isHandover = job.kind === "handover";
  const reminder = isHandover && h("p", {}, "Have the originals saved first: they are the only way back to KubeFed.");
  review({
    title: titleOf("Approve", job),
    action: "Approve",
    isDangerous: isHandover,
    dryRun: async (accept) => {
      const latest = await steerJob(job.id, "approve", { accept, dryRun: true });
      const pending = job.kind === "rollout" ? await pendingFor(latest, nextClusters(latest)) : undefined;
      return { latest, pending, findings: latest.approval?.findings };
    },
    draw: ({ latest, pending }) => [
      notice(isHandover ? "warn" : "info", waitingReason(latest), reminder),
      pending ? pendingChanges(pending) : resultTable((latest.objects ?? []).filter((it) => it.state !== "skipped")),
    ],
    // If someone else approves meanwhile, this approval must not fall to the next wave.
    essence: ({ latest, pending }) => [latest.steps, pending],
    send: (accept) => steerJob(job.id, "approve", { accept }),
    onDone,
    signal,
  });
}
