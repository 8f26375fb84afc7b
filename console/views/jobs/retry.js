/** @import {Job} from "../../api/types.js" */
import { steerJob } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { effectList } from "../../ui/effects.js";
import { review } from "../../ui/review.js";
import { unjoinRadius } from "../failover/blast-radius.js";
import { titleOf } from "./job-text.js";

/**
 * @param {Job} job
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
export function retry(job, onDone, signal) {
  const [isUnjoin, isRollout] = [job.kind === "unjoin", job.kind === "rollout"];
  const lead = isRollout
    ? "It starts again from the first wave, with the template as it is now. If that needs a fix, edit the app first."
    : "It passes over what it has finished for good. The rest is planned again, with your rights.";
  review({
    title: `${titleOf(isRollout ? "Go on with" : "Retry", job)}${job.request?.deleteWorkloads ? ", deleting its workloads" : ""}`,
    action: isRollout ? "Go on" : "Retry",
    isDangerous: isUnjoin || job.kind === "handover",
    typedName: isUnjoin ? job.request?.name : undefined,
    send: steerJob(job.id, "retry"),

    draw: (_, impact) => [h("p", {}, lead), isUnjoin ? unjoinRadius(impact) : effectList(impact)],
    onDone,
    signal,
  });
}
