// The job history.

import { listJobs } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { capitalized } from "../../ui/format.js";
import { field, select } from "../../ui/forms.js";
import { page, pageLinks } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, warningNotice } from "../../ui/notices.js";
import { namespaceIn } from "../../viewer.js";
import { jobTable } from "./job-table.js";
import { JOB_KINDS, kindName } from "./job-text.js";
import { withOrigins } from "./origins.js";

const PAGE_SIZE = 50;
const STATES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];

/** @param {import("../../routes.js").Visit} visit */
export function historyView({ query, signal }) {
  const { kind, state, page: pageToken } = query;
  const namespace = namespaceIn(query);
  const onchange = () => go("jobs", { namespace: query.namespace, kind: kinds.value, state: states.value });
  /** @type {(values: string[], label: (value: string) => string) => [string, string][]} */
  const anyOf = (values, label) => ["", ...values].map((it) => [it, it ? label(it) : "Any"]);
  const kinds = select(anyOf(JOB_KINDS, kindName), kind, { name: "kind", onchange });
  const states = select(anyOf(STATES, capitalized), state, { name: "state", onchange });

  const jobs = loader({
    read: async () => {
      const listed = await listJobs({ kind, state, namespace, pageSize: PAGE_SIZE, pageToken }, signal);
      return { ...listed, items: await withOrigins(listed.items) };
    },
    draw: ({ items, warnings, nextPageToken }) => [
      warningNotice(warnings),
      items.length > 0
        ? jobTable(items)
        : emptyState(
            kind || state ? "No job matches" : "No jobs yet",
            "Migrations, pauses, rollouts and unjoins are recorded here.",
          ),
      pageLinks("jobs", query, nextPageToken),
    ],
    signal,
    everyMs: 5000,
  });
  return page(
    { title: "Jobs", lead: `Who did what${namespace && ` in ${namespace}`}, and how it ended.` },
    h("div", { class: "toolbar" }, field("Kind", kinds), field("State", states)),
    h("div", { class: "card" }, jobs.element),
  );
}
