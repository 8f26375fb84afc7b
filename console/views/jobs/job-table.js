/** @import {Job} from "../../api/types.js" */
import { listJobs } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { formatSpan } from "../../ui/format.js";
import { card } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { badge, chips, muted, relativeTime, stateBadge } from "../../ui/values.js";
import { kindName, subjectOf } from "./job-text.js";
import { withOrigins } from "./origins.js";

const RECENT = 5;

/** @param {Job} job */
export const durationOf = ({ createdAt, endedAt }) =>
  endedAt && formatSpan(Date.parse(endedAt) - Date.parse(createdAt));

/** @param {Job} job */
function people({ caller, retriedBy, approvedBy = [], cancelledBy }) {
  const others = [
    ["retried", retriedBy],
    ["approved", [...new Set(approvedBy)].join(", ")],
    ["cancelled", cancelledBy],
  ];
  return [caller, others.map(([verb, who]) => who && h("div", { class: "muted" }, `${verb} by ${who}`))];
}

/** @param {Job[]} jobs */
export const jobTable = (jobs) =>
  table("Jobs", jobs, [
    ["Job", (it) => h("a", { href: href("job", { id: it.id }) }, `${kindName(it.kind)} of ${subjectOf(it)}`), "prose"],
    ["State", (it) => [stateBadge(it.state), " ", Boolean(it.rolledBackBy?.length) && badge("Taken back")]],
    ["Clusters", (it) => chips(it.clusters)],
    ["By", people],
    ["Started", (it) => relativeTime(it.createdAt), "nowrap"],
    ["Took", (it) => durationOf(it) ?? muted("–"), "number"],
  ]);

/**
 * @param {string} title
 * @param {string[]} kinds
 * @param {string} namespace
 * @param {AbortSignal} signal
 */
export function recentJobs(title, kinds, namespace, signal) {
  const jobs = loader({
    read: async () => withOrigins((await listJobs({ kind: kinds, namespace, pageSize: RECENT }, signal)).items),
    draw: (items) => (items.length > 0 ? jobTable(items) : emptyState("None yet")),
    signal,
    everyMs: 5000,
  });
  return card({ title, aside: h("a", { href: href("jobs") }, "All jobs") }, jobs.element);
}
