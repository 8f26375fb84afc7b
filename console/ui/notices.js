// The states of a view that are not its content: loading, empty, incomplete and failed.

/** @import {ClusterStatus, Problem} from "../api/types.js" */
/** @import {Child, Children} from "./dom.js" */
import { viewer } from "../viewer.js";
import { h } from "./dom.js";
import { findingList } from "./findings.js";
import { groupBy } from "./format.js";
import { stepButtons } from "./next-steps.js";
import { ownSentence, ownWords } from "./own-words.js";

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
  // A detail often quotes the first finding or cluster, which follow.
  const isQuote = [...findings, ...clusters].some(({ message }) => message && detail.includes(message));
  const isDenied = reason === "FORBIDDEN";
  // Only another request can mend these.
  const isFinal = reason === "INVALID" || reason === "INVALID_ARGUMENT";
  const steps = [
    ...(isQuote ? [] : stepButtons([{ code: reason, message: detail }])),
    isDenied &&
      !viewer.seesAllNamespaces &&
      /cluster scope|all namespaces/.test(detail) &&
      smallButton("Choose a namespace", focusNamespace),
    retry && !isFinal && smallButton("Try again", retry),
  ].filter(Boolean);
  return notice(
    "bad",
    title,
    !isQuote && h("p", {}, ownSentence(detail), " ", reason && h("code", { class: "muted" }, reason)),
    statusList(clusters),
    findingList(findings),
    isDenied &&
      h("p", {}, "An administrator can give you a role: a viewer reads, and an operator also changes things."),
    steps.length > 0 && h("div", { class: "row" }, steps),
  );
}

/** @type {(label: string, onclick: () => void) => HTMLElement} */
const smallButton = (label, onclick) => h("button", { type: "button", class: "button small", onclick }, label);

function focusNamespace() {
  document.querySelector("dialog")?.close();
  /** @type {HTMLElement | null} */ (document.querySelector(".scope input"))?.focus();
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
  const alike = groupBy([...failed.values()], ({ message = "", name }) => ownWords(message).replaceAll(name, ""));
  const items = alike.map(([, group]) => {
    const { name, message = "", reason } = group[0];
    const cause = ownWords(message).replace(`${name}: `, "");
    return h(
      "li",
      {},
      h("b", {}, group.map((failure) => failure.name).join(", ")),
      ": ",
      group.length > 1 ? cause.replaceAll(name, "each") : cause,
      " ",
      h("code", { class: "muted" }, reason),
    );
  });
  return items.length > 0 && h("ul", {}, items);
}

/** @param {string[]} [warnings] */
export function warningNotice(warnings = []) {
  const lines = [...new Set(warnings)].map((warning) => h("p", {}, ownSentence(warning)));
  return lines.length > 0 && h("div", { class: "notice warn", role: "status" }, lines);
}

/**
 * @param {string} title
 * @param {Child} [hint]
 */
export const emptyState = (title, hint) =>
  h("div", { class: "empty" }, h("strong", {}, title), hint && h("p", {}, hint));

export const loadingState = (text = "Loading…") => h("div", { class: "loading", role: "status" }, text);
