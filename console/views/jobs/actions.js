// What a person can do with a job: approve, cancel, retry and roll back.

/** @import {Job, RollbackPlan} from "../../api/types.js" */
import { rollBackJob, steerJob } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { button } from "../../ui/forms.js";
import { part } from "../../ui/layout.js";
import { emptyState, notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { chips, objectName } from "../../ui/values.js";
import { skippedList } from "../object-tables.js";
import { approve } from "./approval.js";
import { hasEnded, titleOf } from "./job-text.js";
import { retry } from "./retry.js";

/**
 * @param {Job} job
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function jobActions(job, onChanged, signal) {
  const canRollBack =
    hasEnded(job) &&
    ["migration", "handover"].includes(job.kind) &&
    job.objects?.some((it) => ["managed", "committed"].includes(it.state));
  return [
    job.state === "waiting" && button("Approve…", () => approve(job, onChanged, signal), "primary"),
    !hasEnded(job) && button("Cancel job…", () => cancel(job, onChanged, signal)),
    hasEnded(job) && job.state !== "succeeded" && button("Retry…", () => retry(job, onChanged, signal)),
    canRollBack && button("Roll back…", () => rollBack(job, signal)),
  ];
}

/**
 * @param {Job} job
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
function cancel(job, onDone, signal) {
  const effect =
    job.kind === "rollout"
      ? "It stops where it is: the waves so far keep the new version, and the rest stay paused."
      : ["drain", "failback"].includes(job.kind)
        ? "It takes back the workloads that are on their way. Those that have moved stay where they are."
        : "It stops, and takes back what it has done.";
  review({
    title: titleOf("Cancel", job),
    action: "Cancel job",
    isDangerous: true,
    dryRun: async () => ({ ...(await steerJob(job.id, "cancel", { dryRun: true })), findings: [] }),
    draw: () => h("p", {}, effect),
    essence: (it) => it.id,
    send: () => steerJob(job.id, "cancel", {}),
    onDone,
    signal,
  });
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function rollBack(job, signal) {
  const { id } = job;
  review({
    title: titleOf("Roll back", job),
    action: "Roll back",
    dryRun: (accept) => rollBackJob(id, { accept, dryRun: true }),
    draw: rollbackPlan,
    essence: (it) => [it.objects, it.deletedPolicies, it.narrowedPolicies],
    isPointless: (it) => it.objects.length === 0 && it.deletedPolicies.length === 0,
    send: (accept, requestId) => rollBackJob(id, { accept, requestId }),
    usesRequestId: true,
    onDone: (started) => go("job", { id: started.id }),
    signal,
  });
}

/** @param {RollbackPlan} plan */
function rollbackPlan({ objects, skipped, deletedPolicies, narrowedPolicies }) {
  const policies = [
    ...deletedPolicies.map((it) => h("p", {}, objectName(it), " is deleted")),
    ...narrowedPolicies.map((it) => h("p", {}, objectName(it.policy), " loses ", chips(it.clusters))),
  ];
  const released = [
    notice(
      "info",
      "These keep running with the same pods, and Karmada lets go of them",
      h("p", {}, "Edits made through Karmada since the migration stay."),
    ),
    table("Objects to release", objects, [
      ["Object", (it) => objectName(it.object)],
      ["Clusters", (it) => chips(it.clusters)],
      ["On the control plane", (it) => (it.keepsTemplate ? "Template stays, for other clusters" : "Template removed")],
    ]),
  ];
  return [
    objects.length > 0 ? released : emptyState("Karmada no longer manages anything of this job"),
    policies.length > 0 && part("Policies", policies),
    skippedList(skipped),
  ];
}
