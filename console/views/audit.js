// The audit log: every write, exec and denial.

/** @import {AuditRecord} from "../api/types.js" */
import { listAuditRecords } from "../api/gateway.js";
import { go, href } from "../routes.js";
import { h } from "../ui/dom.js";
import { formatPath, splitList } from "../ui/format.js";
import { field, select, submitButton, textInput } from "../ui/forms.js";
import { page, pageLinks } from "../ui/layout.js";
import { loader } from "../ui/loader.js";
import { emptyState } from "../ui/notices.js";
import { table } from "../ui/table.js";
import { badge, muted, relativeTime } from "../ui/values.js";

const PAGE_SIZE = 50;
const OBJECTS_SHOWN = 3;

/** @param {import("../routes.js").Visit} visit */
export function auditView({ query, signal }) {
  const search = textInput({ name: "search", value: query.search, placeholder: "A name or a cluster" });
  const caller = textInput({ name: "caller", value: query.caller, placeholder: "Anyone" });
  const outcome = select(
    [
      ["", "Any"],
      ["OK", "Done"],
      ["REFUSED", "Refused to prevent harm"],
      ["FORBIDDEN,PARTLY_FORBIDDEN,UNAUTHENTICATED", "Denied"],
    ],
    query.outcome,
    { name: "outcome", onchange: apply },
  );
  const since = select(
    [
      ["", "Any time"],
      ["1h", "The last hour"],
      ["24h", "The last day"],
      ["168h", "The last week"],
    ],
    query.since,
    { name: "since", onchange: apply },
  );

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    go("audit", {
      search: search.value.trim(),
      caller: caller.value.trim(),
      outcome: outcome.value,
      since: since.value,
    });
  }

  const filters = { search: query.search, caller: query.caller, outcome: splitList(query.outcome), since: query.since };
  const records = loader({
    read: () => listAuditRecords({ ...filters, pageSize: PAGE_SIZE, pageToken: query.page }, signal),
    draw: ({ items, nextPageToken }) => [
      items.length > 0 ? auditTable(items) : emptyState("No record matches"),
      pageLinks("audit", query, nextPageToken),
    ],
    signal,
    everyMs: 10_000,
  });
  return page(
    { title: "Audit", lead: "Every write, exec and denial, the newest first." },
    h(
      "form",
      { class: "toolbar", onsubmit: apply, "aria-label": "Filters" },
      field("About", search),
      field("By", caller),
      field("Outcome", outcome),
      field("When", since),
      submitButton("Search", ""),
    ),
    h("div", { class: "card" }, records.element),
  );
}

/** @param {AuditRecord[]} records */
export const auditTable = (records) =>
  table("Audit records", records, [
    [
      "Call",
      ({ operation, jobId }) =>
        jobId ? h("a", { href: href("job", { id: jobId }) }, inWords(operation)) : inWords(operation),
    ],
    ["About", subject, "prose"],
    ["Outcome", (record) => badge(record.outcome, record.outcome === "OK" ? "good" : "warn")],
    [
      "By",
      (record) =>
        h(
          "span",
          { title: `From ${record.source}, request ${record.requestId}` },
          record.caller || muted("No valid token"),
        ),
    ],
    ["When", (record) => relativeTime(record.time), "nowrap"],
  ]);

/** @param {string} operation Such as `PatchResource`. */
const inWords = (operation) => operation.replace(/(?<=.)[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** @param {AuditRecord} record */
function subject({ objects, target = {}, detail }) {
  const named = objects
    .slice(0, OBJECTS_SHOWN)
    .map(({ name, change, paths = [] }) =>
      h("div", {}, name, " ", muted(paths.length > 0 ? paths.map(formatPath).join(", ") : change)),
    );
  const fields = Object.entries(target).map(
    ([key, value]) => `${key} ${typeof value === "string" ? value : JSON.stringify(value)}`,
  );
  return [
    typeof target.cluster === "string" && named.length > 0 && h("div", {}, `In ${target.cluster}`),
    named.length > 0 ? named : h("div", {}, fields.join(", ")),
    objects.length > OBJECTS_SHOWN && h("div", {}, muted(`and ${objects.length - OBJECTS_SHOWN} more`)),
    detail && muted(detail),
  ];
}
