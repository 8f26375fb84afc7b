// One job, followed as it runs.

/** @import {Job} from "../../api/types.js" */
import { getJob } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h, refill } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { formatRef, groupBy } from "../../ui/format.js";
import { card, disclosure, facts, page, row } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { notice, problemNotice } from "../../ui/notices.js";
import { appLink, chips, relativeTime, stateBadge, yamlBlock } from "../../ui/values.js";
import { resultTable } from "../object-tables.js";
import { jobActions } from "./actions.js";
import { waitingReason } from "./approval.js";
import { jobChanges, needsSomeoneElse } from "./awaiting.js";
import { eventLog } from "./event-log.js";
import { durationOf } from "./job-table.js";
import { hasEnded, kindName, subjectOf } from "./job-text.js";
import { withOrigins } from "./origins.js";
import { progress } from "./progress.js";
import { readyPodChart } from "./ready-pods.js";

const HAS_TEMPLATE = ["managed", "paused", "resumed", "healthy", "unconfirmed", "moving", "moved"];

/** @param {import("../../routes.js").Visit} visit */
export function jobView({ query, signal }) {
  const id = query.id ?? "";
  // Events say when to read the job again. The timer covers a broken stream, and a retry by someone else.
  const log = eventLog(id, () => details.refresh(), signal);
  const read = async () => (await withOrigins([await getJob(id, signal)]))[0];
  const details = loader({ read, draw, signal, everyMs: 5000 });
  /** @type {Job | undefined} */
  let shown;
  const chart = readyPodChart(() => shown, signal);
  const lower = h("div", { class: "stack" });

  /**
   * @param {Job} job
   * @returns {import("../../ui/dom.js").Child}
   */
  function draw(job) {
    const { state, objects = [], findings = [], error, approval } = job;
    log.follow(hasEnded(job));
    const isNews = state !== shown?.state;
    shown = job;
    if (isNews) {
      jobChanges.dispatchEvent(new Event("change"));
      chart.refresh();
    }
    refill(
      lower,
      objects.length > 0 && card("Objects", resultTable(objects)),
      findings.length > 0 && card("Findings of the plan", findingList(findings)),
    );
    return [
      card(
        {
          title: `${kindName(job.kind)} of ${subjectOf(job)}`,
          aside: row(h("span", { role: "status" }, stateBadge(state)), jobActions(job, details.refresh, signal)),
        },
        progress(job),
        state === "waiting" &&
          notice(
            "warn",
            needsSomeoneElse(job) ? "Waiting for someone else's approval" : "Waiting for approval",
            h("p", {}, waitingReason(job)),
            findingList(approval?.findings ?? []),
          ),
        job.rolledBackBy?.map((rollback) =>
          notice("info", "It has been taken back since, in whole or in part", jobLink(rollback, "See that job")),
        ),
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
          ["Undoes", job.request?.id && jobLink(job.request.id, "This job")],
          [
            "Pause",
            pauseOf(job) &&
              h("a", { href: href("pause", { id: pauseOf(job), namespace: job.namespace }) }, "This pause"),
          ],
          ["App", appOf(job)],
          ["Reason", job.request?.reason || undefined],
        ]),
        job.request && disclosure("Request", yamlBlock("Request", [job.request])),
      ),
    ];
  }

  return page(
    { title: "Job", lead: h("code", {}, id), back: { label: "Jobs", href: href("jobs") } },
    details.element,
    chart.element,
    lower,
    log.element,
  );
}

/** @type {(id: string, text: string) => HTMLElement} */
const jobLink = (id, text) => h("a", { href: href("job", { id }) }, text);

/**
 * A pause has the id of the job that set it.
 * @param {Job} job
 * @returns {string | undefined}
 */
const pauseOf = ({ id, kind, request }) => (kind === "pause" ? id : request?.pauseId || undefined);

/** @param {Job} job */
function appOf({ kind, objects = [] }) {
  const templates = objects.filter(
    ({ object, state }) =>
      /^(Deployment|StatefulSet|DaemonSet|CronJob|Job)$/.test(object.kind) && HAS_TEMPLATE.includes(state),
  );
  const apps = groupBy(templates, ({ object }) => formatRef(object));
  return kind !== "unjoin" && apps.length === 1 && appLink(templates[0].object);
}
