// One job, followed as it runs.

/** @import {Job} from "../../api/types.js" */
import { getJob } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { card, disclosure, facts, page, row } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { notice, problemNotice } from "../../ui/notices.js";
import { chips, relativeTime, stateBadge, yamlBlock } from "../../ui/values.js";
import { resultTable } from "../object-tables.js";
import { jobActions } from "./actions.js";
import { waitingReason } from "./approval.js";
import { eventLog } from "./event-log.js";
import { durationOf } from "./job-table.js";
import { hasEnded, kindName, subjectOf } from "./job-text.js";
import { originId, withOrigins } from "./origins.js";
import { progress } from "./progress.js";

/** @param {import("../../routes.js").Visit} visit */
export function jobView({ query, signal }) {
  const id = query.id ?? "";
  // Events say when to read the job again. The timer covers a broken stream, and a retry by someone else.
  const log = eventLog(id, () => details.refresh(), signal);
  const read = async () => (await withOrigins([await getJob(id, signal)]))[0];
  const details = loader({ read, draw, signal, everyMs: 5000 });

  /**
   * @param {Job} job
   * @returns {import("../../ui/dom.js").Child}
   */
  function draw(job) {
    const { state, objects = [], findings = [], error, approval } = job;
    log.follow(hasEnded(job));
    return [
      card(
        {
          title: `${kindName(job.kind)} of ${subjectOf(job)}`,
          aside: row(h("span", { role: "status" }, stateBadge(state)), jobActions(job, details.refresh, signal)),
        },
        progress(job),
        state === "waiting" &&
          notice("warn", "Waiting for approval", h("p", {}, waitingReason(job)), findingList(approval?.findings ?? [])),
        error &&
          (state === "cancelled" ? notice("plain", error.title, h("p", {}, error.detail)) : problemNotice(error)),
        facts([
          ["Clusters", job.clusters.length > 0 && chips(job.clusters)],
          ["Started by", job.caller],
          ["Started", relativeTime(job.createdAt)],
          ["Took", durationOf(job)],
          ["Summary", job.summary],
          ["Approved by", job.approvedBy?.join(", ") || undefined],
          ["Cancelled by", job.cancelledBy],
          ["Retried by", job.retriedBy],
          ["Rolled back by", job.rolledBackBy?.length ? row(job.rolledBackBy.map(linkToRollback)) : undefined],
          [
            ["rollback", "failback"].includes(job.kind) ? "Undoes" : "Lifts",
            originId(job) &&
              h(
                "a",
                { href: href("job", { id: originId(job) }) },
                job.kind === "rollback" ? "This migration" : "This pause",
              ),
          ],
          ["Reason", job.request?.reason || undefined],
        ]),
        job.request && disclosure("Request", yamlBlock("Request", [job.request])),
      ),
      findings.length > 0 && card("Findings of the plan", findingList(findings)),
      objects.length > 0 && card("Objects", resultTable(objects)),
    ];
  }

  return page(
    { title: "Job", lead: h("code", {}, id), back: { label: "Jobs", href: href("jobs") } },
    details.element,
    log.element,
  );
}

/** @param {string} id */
function linkToRollback(id) {
  return h("a", { href: href("job", { id }) }, "This rollback");
}
