/** @import {Finding} from "../api/types.js" */
/** @import {Child} from "./dom.js" */
import { CONTROL_PLANE } from "../api/gateway.js";
import { differenceTable } from "./differences.js";
import { h } from "./dom.js";
import { formatRef, groupBy } from "./format.js";
import { disclosure, row } from "./layout.js";
import { stepButtons } from "./next-steps.js";
import { ownSentence, ownWords } from "./own-words.js";
import { stateBadge, toneOf } from "./values.js";

const WORST_FIRST = ["blocker", "risk", "warning"];
const SHOWN_AT_FIRST = 5;

/**
 * Findings by code, the worst first.
 * @param {Finding[]} findings
 * @param {(code: string) => Child} [acceptance] The control with which to accept a risk.
 */
export function findingList(findings, acceptance) {
  if (findings.length === 0) return undefined;
  const sorted = findings.toSorted((a, b) => WORST_FIRST.indexOf(a.severity) - WORST_FIRST.indexOf(b.severity));
  const groups = groupBy(sorted, (it) => `${it.severity} ${it.code}`).map(([, group]) => {
    const { code, severity } = group[0];
    const rest = group.slice(SHOWN_AT_FIRST);
    return h(
      "li",
      { class: `finding ${toneOf(severity)}` },
      h("div", { class: "row" }, stateBadge(severity), h("code", {}, code)),
      group.slice(0, SHOWN_AT_FIRST).map(findingText),
      rest.length > 0 && disclosure(`${rest.length} more of ${code}`, rest.map(findingText)),
      (severity !== "warning" || isActionable(code)) && stepRow(group),
      severity === "risk" && acceptance?.(code),
    );
  });
  return h("ul", { class: "findings", "aria-label": "Findings" }, groups);
}

/** A warning stops nothing, so only these lead away from the page. @param {string} code */
const isActionable = (code) => code === "EVICTIONS_CONTINUE";

/** @param {Finding[]} group */
function stepRow(group) {
  const buttons = stepButtons(group.slice(0, SHOWN_AT_FIRST));
  return buttons.length > 0 && row(buttons);
}

/** @param {Finding} finding */
function findingText({ object, cluster, message, differences = [] }) {
  // Most messages name their subject already.
  const subject = [
    object && !message.includes(object.name) && formatRef(object),
    cluster !== CONTROL_PLANE && !message.includes(cluster) && cluster,
  ];
  const prefix = subject.filter(Boolean).join(" in ");
  return [
    h("p", {}, prefix && h("b", {}, `${prefix}: `), prefix ? ownWords(message) : ownSentence(message)),
    differenceTable(differences),
  ];
}
