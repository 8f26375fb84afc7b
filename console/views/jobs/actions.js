// What a person can do with a job: approve, cancel, retry and roll back.

/** @import {Job, RollbackPlan} from "../../api/types.js" */
import { getJob, listPendingChanges, rollBackJob, steerJob } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { button } from "../../ui/forms.js";
import { part } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { chips, objectName } from "../../ui/values.js";
import { resultTable, skippedList } from "../object-tables.js";
import { pendingChanges } from "../releases/pending.js";
import { hasEnded, kindName, subjectOf, wavesOf } from "./job-text.js";

/**
 * @param {Job} job
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function jobActions(job, onChanged, signal) {
  const subject = `the ${kindName(job.kind).toLowerCase()} of ${subjectOf(job)}`;

  /** @type {(verb: "approve" | "cancel" | "retry", action: string, draw: (latest: Job) => import("../../ui/dom.js").Child) => void} */
  const steer = (verb, action, draw) =>
    review({
      title: `${action.split(" ")[0]} ${subject}`,
      action,
      isDangerous: verb === "cancel" || (verb === "approve" && job.kind === "handover"),
      dryRun: async (accept) => {
        await steerJob(job.id, verb, verb === "approve" ? { accept, dryRun: true } : { dryRun: true });
        const latest = await getJob(job.id);
        return { ...latest, findings: verb === "approve" ? latest.approval?.findings : [] };
      },
      draw,
      // If someone else approves meanwhile, this approval must not fall to the next wave.
      essence: verb === "approve" ? (it) => it.steps : undefined,
      send: (accept) => steerJob(job.id, verb, verb === "approve" ? { accept } : {}),
      onDone: onChanged,
      signal,
    });

  const canRollBack =
    hasEnded(job) &&
    ["migration", "handover"].includes(job.kind) &&
    job.objects?.some((it) => ["managed", "committed"].includes(it.state));
  return [
    job.state === "waiting" &&
      button("Approve…", () => steer("approve", "Approve", (it) => approval(it, signal)), "primary"),
    !hasEnded(job) && button("Cancel job…", () => steer("cancel", "Cancel job", cancellation)),
    hasEnded(job) && job.state !== "succeeded" && button("Retry…", () => steer("retry", "Retry", retrial)),
    canRollBack && button("Roll back…", () => rollBack(job.id, subject, signal)),
  ];
}

/** @param {Job} job */
function nextWave(job) {
  return wavesOf(job)[job.steps.findIndex((it) => it.state !== "succeeded")]?.clusters ?? [];
}

/**
 * What an approval would set off.
 * @param {Job} job
 */
export function waitingReason(job) {
  if (job.kind === "rollout")
    return `The waves so far turned healthy. Approving releases the change to ${nextWave(job).join(", ")}.`;
  const proof = job.approval?.findings.length
    ? "The proof has findings to read."
    : "The proof found no difference between what runs and what Karmada would write.";
  const deletion = job.kind === "handover" ? " deletes the Federated objects, which cannot be undone, and" : "";
  return `${proof} Approving${deletion} lets Karmada take the objects over.`;
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function approval(job, signal) {
  const affected = (job.objects ?? []).filter((it) =>
    job.kind === "rollout" ? nextWave(job).includes(it.cluster) : it.state !== "skipped",
  );
  const pauseId = job.request?.pauseId;
  const read = async () => (await listPendingChanges({ pauseId, clusters: nextWave(job) }, signal)).items;
  return [
    notice(job.kind === "handover" ? "warn" : "info", waitingReason(job)),
    pauseId ? loader({ read, draw: pendingChanges, signal }).element : resultTable(affected),
  ];
}

/** @param {Job} job */
const cancellation = ({ kind }) =>
  h(
    "p",
    {},
    kind === "rollout"
      ? "It stops where it is: the waves so far keep the new version, and the rest stay paused."
      : "It stops, and takes back what it has done.",
  );

const retrial = () => h("p", {}, "It runs again with the same plan, and passes over what it has finished for good.");

/**
 * @param {string} id
 * @param {string} subject
 * @param {AbortSignal} signal
 */
function rollBack(id, subject, signal) {
  review({
    title: `Roll back ${subject}`,
    action: "Roll back",
    dryRun: (accept) => rollBackJob(id, { accept, dryRun: true }),
    draw: rollbackPlan,
    essence: (it) => it.objects,
    isPointless: (it) => it.objects.length === 0 && it.deletedPolicies.length === 0,
    send: (accept, requestId) => rollBackJob(id, { accept, requestId }),
    usesRequestId: true,
    onDone: (job) => go("job", { id: job.id }),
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
