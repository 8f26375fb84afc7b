// The states of a view that are not its content: loading, empty, incomplete and failed.

/** @import {ClusterStatus, Problem} from "../api/types.js" */
/** @import {Child, Children} from "./dom.js" */
import { h } from "./dom.js";
import { findingList } from "./findings.js";
import { capitalized } from "./format.js";

/**
 * @param {import("./values.js").Tone} tone
 * @param {string} title
 * @param {Children} content
 */
export const notice = (tone, title, ...content) =>
  h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, h("strong", {}, title), content);

/**
 * @param {Problem} problem
 * @param {() => void} [retry]
 */
export function problemNotice({ title, detail, reason, findings = [], clusters = [] }, retry) {
  return notice(
    "bad",
    title,
    h("p", {}, detail, " ", reason && h("code", { class: "muted" }, reason)),
    statusList(clusters),
    findingList(findings),
    retry && h("button", { type: "button", class: "button small", onclick: retry }, "Try again"),
  );
}

/**
 * Names the clusters that failed, if any did.
 * @param {ClusterStatus[]} statuses
 * @param {string} consequence
 */
export function failedClustersNotice(statuses, consequence) {
  return statuses.some((it) => !it.ok) && notice("warn", consequence, statusList(statuses));
}

/** @param {ClusterStatus[]} statuses */
function statusList(statuses) {
  const failed = new Map(statuses.filter((it) => !it.ok).map((it) => [it.name, it]));
  const items = [...failed.values()].map((it) =>
    h("li", {}, h("b", {}, it.name), ": ", it.message, " ", h("code", { class: "muted" }, it.reason)),
  );
  return items.length > 0 && h("ul", {}, items);
}

/** @param {string[]} warnings */
export const warningNotices = (warnings) =>
  warnings.map((it) => h("p", { class: "notice warn", role: "status" }, capitalized(it)));

/**
 * @param {string} title
 * @param {Child} [hint]
 */
export const emptyState = (title, hint) =>
  h("div", { class: "empty" }, h("strong", {}, title), hint && h("p", {}, hint));

export const loadingState = (text = "Loading…") => h("div", { class: "loading", role: "status" }, text);
