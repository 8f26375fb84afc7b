// A rollback, a resume or a rollout names only the id of an earlier job. That job's request says what it is about.

/** @import {Job} from "../../api/types.js" */
import { getJob } from "../../api/gateway.js";
import { optional } from "../../ui/loader.js";

/** @typedef {Job & {origin?: JobWithOrigin}} JobWithOrigin */

/** A job's request never changes, so each is read once. @type {Map<string, Promise<Job | undefined>>} */
const origins = new Map();

/**
 * A pause has the id of the job that set it.
 * @param {Job} job
 * @returns {string | undefined}
 */
const originId = ({ request }) => request?.pauseId || request?.id || undefined;

/**
 * An origin that the user may not read is left out.
 * @param {Job[]} jobs
 * @returns {Promise<JobWithOrigin[]>}
 */
export function withOrigins(jobs) {
  /**
   * @param {string} id
   * @returns {Promise<JobWithOrigin | undefined>}
   */
  async function read(id) {
    const origin = jobs.find((it) => it.id === id) ?? (await optional(getJob(id))).answer;
    // The undoing of a rollout names the rollout, which names its pause.
    return origin && (await withOrigins([{ ...origin, objects: [] }]))[0];
  }
  return Promise.all(
    jobs.map(async (job) => {
      const id = originId(job);
      if (id && !origins.has(id)) origins.set(id, read(id));
      return id ? { ...job, origin: await origins.get(id) } : job;
    }),
  );
}
