// Says in words what a job is.

/** @import {Job, Wave} from "../../api/types.js" */
import { capitalized, qualifiedName, shortId } from "../../ui/format.js";

export const JOB_KINDS = [
  ...["migration", "handover", "rollback", "pause", "resume", "rollout", "revert"],
  ...["move", "drain", "failback", "deletion", "unjoin"],
];

/** @param {string} kind */
export const kindName = (kind) => (kind === "handover" ? "Hand-over" : capitalized(kind));

/** @param {Job} job */
export const hasEnded = ({ state }) => ["succeeded", "failed", "cancelled"].includes(state);

/** @param {string} type Such as `deployment.v1.apps`. */
const shortType = (type) => type.split(".")[0].toLowerCase();

/**
 * What its request names, or that of the job which it undoes or lifts.
 * @param {import("./origins.js").JobWithOrigin} job
 * @returns {string}
 */
export function subjectOf({ kind, request, origin }) {
  const { workload, policy, namespace, resources = [], labelSelector, all, name, id, pauseId } = request ?? {};
  if (workload) return `${shortType(workload.type)} ${qualifiedName(workload)}`;
  if (policy) return `policy ${qualifiedName(policy)}`;
  if (origin) return `${resources.length > 0 ? "part of " : ""}${subjectOf(origin)}`;
  if (pauseId) return `pause ${shortId(pauseId)}`;
  if (id) return `job ${shortId(id)}`;
  if (["unjoin", "drain", "failback"].includes(kind)) return String(name ?? "");
  if (kind === "deletion") return qualifiedName({ namespace, name });
  if (all && !namespace) return "everything";
  const named = resources.map((/** @type {{type: string, name: string}} */ it) => `${shortType(it.type)}/${it.name}`);
  const selection = [labelSelector, ...named.slice(0, 3), named.length > 3 && `${named.length - 3} more`]
    .filter(Boolean)
    .join(", ");
  return `${namespace || "default"}${selection && ` (${selection})`}`;
}

/** @type {(verb: string, job: Job) => string} */
export const titleOf = (verb, job) => `${verb} the ${kindName(job.kind).toLowerCase()} of ${subjectOf(job)}`;

/**
 * A rollout's waves, one for each step. A request without waves gets one for each cluster, by name.
 * @param {Job} job
 * @returns {Wave[]}
 */
export function wavesOf({ request, objects = [] }) {
  const clusters = [...new Set(objects.map((it) => it.cluster))].sort();
  /** @type {Wave[]} */
  const waves = request?.waves?.length ? request.waves : clusters.map((it) => ({ clusters: [it] }));
  return waves.map((wave, index) => ({
    clusters: wave.clusters ?? [],
    ...(wave.labelSelector && { labelSelector: wave.labelSelector }),
    soak: wave.soak ?? request?.soak,
    requireApproval: index < waves.length - 1 && Boolean(wave.requireApproval ?? request?.requireApproval),
  }));
}
