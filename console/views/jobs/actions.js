// What a person can do with a job.

/** @import {Job} from "../../api/types.js" */
import { cancelJob, steerJob } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { button } from "../../ui/forms.js";
import { review } from "../../ui/review.js";
import { approve } from "./approval.js";
import { needsSomeoneElse } from "./awaiting.js";
import { hasEnded, titleOf } from "./job-text.js";
import { retry } from "./retry.js";
import { rollbackButton } from "./rollback.js";

/**
 * @param {Job} job
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
export function jobActions(job, onDone, signal) {
  const hasLostEdits = hasEnded(job) && job.error?.findings?.some(({ code }) => code === "EDIT_LOST");
  const restore = () =>
    review({
      title: "Put back the edits that the job overwrote",
      action: "Put back",
      send: steerJob(job.id, "restore"),
      outcome: () => "The edits are back.",
      onDone,
      signal,
    });
  return [
    job.state === "waiting" &&
      !needsSomeoneElse(job) &&
      button("Approve…", () => approve(job, () => cancel(job, onDone, signal), onDone, signal), "primary"),
    !hasEnded(job) && button("Cancel job…", () => cancel(job, onDone, signal)),
    hasLostEdits && button("Put the edits back…", restore, "primary"),
    job.stillUndoing && button("Give up…", () => cancel(job, onDone, signal)),
    hasEnded(job) &&
      job.state !== "succeeded" &&
      !job.stillUndoing &&
      !job.rolledBackBy?.length &&
      button(job.kind === "rollout" ? "Go on…" : "Retry…", () => retry(job, onDone, signal)),
    rollbackButton(job, signal),
  ];
}

/** @param {Job} job */
function effectOfCancelling({ kind, stillUndoing }) {
  if (stillUndoing) return "It stops trying to take back its work. What its error names stays as it is.";
  if (kind === "rollout")
    return "It stops where it is: the waves so far keep the new version, and the rest stay paused.";
  if (kind === "drain" || kind === "failback")
    return "It takes back the workloads that are on their way. Those that have moved stay where they are.";
  return "It stops, and takes back what it has done.";
}

/**
 * @param {Job} job
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
function cancel(job, onDone, signal) {
  const send = cancelJob(job.id, Boolean(job.stillUndoing));
  review({
    title: titleOf(job.stillUndoing ? "Give up" : "Cancel", job),
    action: job.stillUndoing ? "Give up" : "Cancel job",
    isDangerous: true,
    // The job's findings are those of its start.
    send: async (guard) => ({ ...(await send(guard)), findings: [] }),
    draw: () => h("p", {}, effectOfCancelling(job)),
    onDone,
    signal,
  });
}
