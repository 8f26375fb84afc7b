/** @import {Job, MemberImpact} from "../../api/types.js" */
import { getJob, listResources } from "../../api/gateway.js";
import { steerJob } from "../../api/writes.js";
import { templateOf } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { effectList } from "../../ui/effects.js";
import { formatRef, groupBy } from "../../ui/format.js";
import { disclosure, part } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { ownValueList, readOwnValues } from "../app/own-values.js";
import { unjoinRadius } from "../failover/blast-radius.js";
import { titleOf, wavesOf } from "./job-text.js";

/**
 * The waves that a rollout releases before it next waits for a person.
 * @param {Job} job
 */
function nextWaves(job) {
  const waves = wavesOf(job).slice(job.steps.findIndex(({ state }) => state !== "succeeded"));
  const gate = waves.findIndex(({ requireApproval }) => requireApproval);
  return waves.slice(0, gate < 0 ? undefined : gate + 1);
}

/** @param {Job} job */
const hasBegun = ({ steps }) => steps.some(({ state }) => state !== "pending");

/**
 * What an approval would set off.
 * @param {Job} job
 */
export function waitingReason(job) {
  if (job.kind === "rollout") {
    const places = nextWaves(job).flatMap(({ clusters, labelSelector }) =>
      labelSelector ? [...clusters, `the clusters with ${labelSelector}`] : clusters,
    );
    return `${hasBegun(job) ? "The waves so far turned healthy." : "It has not begun."} Approving releases the change to ${places.join(", ")}.`;
  }
  if (!hasBegun(job)) return "It has not begun. Approving starts it.";
  if (job.approval?.findings.some(({ code }) => code === "STOPS_FIRST"))
    return "Its sources have stopped, so it is down. Approving starts it in the new clusters.";
  if (job.kind === "move") return "Approving lets the move go on. Until its sources shrink, it can be cancelled.";
  const proof = job.approval?.findings.length
    ? "The proof has findings to read."
    : "The proof found no difference between what runs and what Karmada would write.";
  const deletion = job.kind === "handover" ? " deletes the Federated objects, which cannot be undone, and" : "";
  return `${proof} Approving${deletion} lets Karmada take the objects over.`;
}

/**
 * @param {Job} job
 * @param {() => void} cancel
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
export function approve(job, cancel, onDone, signal) {
  const isHandover = job.kind === "handover";
  const reminder =
    isHandover &&
    h("p", {}, `Make sure that ${job.caller} has the file of the originals: they are the only way back to KubeFed.`);
  const send = steerJob(job.id, "approve");
  let latest = job;
  review({
    title: titleOf("Approve", job),
    action: "Approve",
    remedy: { label: "Cancel the job, to retry it afresh…", run: cancel },
    isDangerous: isHandover || job.kind === "unjoin",
    typedName: job.kind === "unjoin" ? job.request?.name : undefined,
    async send(guard) {
      try {
        return await send(guard);
      } finally {
        // Someone else may have approved meanwhile, and then the plan is that of a later wave.
        latest = (await optional(getJob(job.id, signal))).answer ?? latest;
      }
    },
    draw: (_, impact) => [
      notice(isHandover ? "warn" : "info", waitingReason(latest), reminder),
      (isHandover || job.kind === "migration") && part("Where the clusters differ", stagedValues(latest, signal)),
      whatGoesOn(latest, impact),
    ],
    onDone,
    signal,
  });
}

/**
 * @param {Job} job
 * @param {MemberImpact[]} impact Of all that is left of the job.
 */
function whatGoesOn(job, impact) {
  if (job.kind === "unjoin") return unjoinRadius(impact);
  const waves = job.kind === "rollout" ? nextWaves(job) : [];
  if (waves.length === 0 || waves.some(({ labelSelector }) => labelSelector)) return effectList(impact);
  const isNext = (/** @type {MemberImpact} */ { cluster }) => waves.some(({ clusters }) => clusters.includes(cluster));
  const others = impact.filter((effect) => !isNext(effect));
  return [
    effectList(impact.filter(isNext)),
    others.length > 0 && disclosure("The other waves", effectList(others, "Effect on the other members")),
  ];
}

/**
 * The values of their own that a waiting migration's overrides keep for the clusters.
 * @param {Job} job
 * @param {AbortSignal} signal
 */
function stagedValues({ request, objects = [] }, signal) {
  async function read() {
    const { items } = await listResources(
      "overridepolicies",
      { namespace: request?.namespace || "default", view: "full" },
      signal,
    );
    const overridden = new Set(
      items.flatMap(({ object }) => object.spec.resourceSelectors ?? []).map(({ kind, name }) => `${kind} ${name}`),
    );
    // A cluster-scoped object has a cluster-wide policy, which the approver may not be able to list.
    const staged = objects.filter(
      ({ state, object }) =>
        state !== "skipped" && (!object.namespace || overridden.has(`${object.kind} ${object.name}`)),
    );
    const values = [];
    for (const [, copies] of groupBy(staged, ({ object }) => formatRef(object)))
      values.push(
        await readOwnValues(
          templateOf(copies[0].object),
          copies.map(({ cluster }) => cluster),
          signal,
        ),
      );
    return {
      variants: values.flatMap(({ variants }) => variants),
      warnings: values.flatMap(({ warnings }) => warnings),
    };
  }
  return loader({ read, draw: ownValueList, signal }).element;
}
