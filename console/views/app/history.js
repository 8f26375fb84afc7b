// The jobs that have worked on an app, and for those who may read the audit log, its edits.

/** @import {Job} from "../../api/types.js" */
import { getJob, listAuditRecords, listJobs } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { formatRef } from "../../ui/format.js";
import { card, part } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { warningNotice } from "../../ui/notices.js";
import { muted } from "../../ui/values.js";
import { viewer } from "../../viewer.js";
import { auditTable } from "../audit.js";
import { jobTable } from "../jobs/job-table.js";
import { withOrigins } from "../jobs/origins.js";

const JOBS_SEARCHED = 30;
const CALLS_SHOWN = 15;

/** A list leaves out each job's objects, so a job is read once for each state. @type {Map<string, Promise<string[]>>} */
const objects = new Map();

/**
 * @param {() => import("../../api/types.js").ObjectRef | undefined} subject Absent until the template has been read.
 * @param {AbortSignal} signal
 */
export function historyCard(subject, signal) {
  /** @param {Job} job */
  function objectsOf({ id, state }) {
    const key = `${id} ${state}`;
    const readNames = async () => {
      const { answer } = await optional(getJob(id));
      if (!answer) objects.delete(key);
      return (answer?.objects ?? [])
        .filter((result) => result.state !== "skipped")
        .map(({ object }) => formatRef(object));
    };
    if (!objects.has(key)) objects.set(key, readNames());
    return objects.get(key);
  }

  async function read() {
    const object = subject();
    if (!object) return undefined;
    const name = formatRef(object);
    const [own, fleetWide, calls] = await Promise.all([
      listJobs({ namespace: object.namespace, pageSize: JOBS_SEARCHED }, signal),
      listJobs({ kind: ["drain", "failback", "unjoin"], pageSize: JOBS_SEARCHED / 3 }, signal),
      viewer.seesAudit ? listAuditRecords({ search: name, outcome: "OK", pageSize: 100 }, signal) : undefined,
    ]);
    const listed = [...new Map([...own.items, ...fleetWide.items].map((job) => [job.id, job])).values()];
    const touched = await Promise.all(listed.map(objectsOf));
    const jobs = listed.filter((_, index) => touched[index]?.includes(name)).sort((a, b) => (a.id < b.id ? 1 : -1));
    // A search also finds the names that begin with this one.
    const edits = calls?.items.flatMap((call) => {
      const isOwn = !call.jobId && call.objects.some((entry) => entry.name === name && entry.change);
      // A cluster's own value changes an override, and leaves the template as it is.
      return isOwn ? [{ ...call, objects: call.objects.filter(({ change }) => change !== "unchanged") }] : [];
    });
    return { object, jobs: await withOrigins(jobs), edits, warnings: own.warnings, hasOlder: own.nextPageToken !== "" };
  }

  /** @param {Awaited<ReturnType<typeof read>>} history */
  function draw(history) {
    if (!history) return undefined;
    const { object, jobs, edits, warnings, hasOlder } = history;
    return card(
      {
        title: "History",
        aside: h("a", { href: href("jobs", { namespace: object.namespace }) }, "All jobs of its namespace"),
      },
      warningNotice(warnings),
      jobs.length > 0 ? jobTable(jobs) : muted("No job has worked on it lately."),
      hasOlder && muted(`These are from the namespace's last ${JOBS_SEARCHED} jobs.`),
      edits && edits.length > 0 && part("Edits through the gateway", auditTable(edits.slice(0, CALLS_SHOWN))),
    );
  }

  return loader({ read, draw, signal, everyMs: 15_000 });
}
