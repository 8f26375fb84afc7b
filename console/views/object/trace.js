// Draws the way from a template, through its policy and binding, to each member.

/** @import {ClusterTrace, Trace} from "../../api/types.js" */
/** @import {Children} from "../../ui/dom.js" */
import { CONTROL_PLANE } from "../../api/gateway.js";
import { differenceTable } from "../../ui/differences.js";
import { h } from "../../ui/dom.js";
import { formatRef } from "../../ui/format.js";
import { facts, row } from "../../ui/layout.js";
import { notice, warningNotice } from "../../ui/notices.js";
import { ownWords } from "../../ui/own-words.js";
import { badge, muted, objectLink, stateBadge, toneOf } from "../../ui/values.js";

/** @param {Trace} trace */
export function traceDiagram({ template, summary, claim, binding, clusters, readyReplicas, warnings }) {
  const conditions = binding?.conditions.map((it) =>
    it.status === "True"
      ? badge(it.type, "good", it.message)
      : badge(`${it.type}: ${it.reason || it.status}`, "warn", it.message),
  );
  const stages = h(
    "ol",
    { class: "trace-stages", "aria-label": "On the control plane" },
    stage(
      "Template",
      objectLink(template, CONTROL_PLANE),
      readyReplicas !== undefined && muted(`Ready replicas in all: ${readyReplicas}`),
    ),
    stage(
      "Policy",
      claim?.policy ? objectLink(claim.policy, CONTROL_PLANE) : h("b", {}, "None"),
      muted(claim?.explanation),
      claim && claim.rivals.length > 0 && muted(`Rivals: ${claim.rivals.map(formatRef).join(", ")}`),
    ),
    stage(
      "Binding",
      binding ? objectLink(binding.object, CONTROL_PLANE) : h("b", {}, "None"),
      row(conditions),
      binding && binding.requiredBy.length > 0 && muted(`Required by ${binding.requiredBy.map(formatRef).join(", ")}`),
    ),
  );
  const branches = h(
    "ul",
    { class: "trace-branches", "aria-label": "In the members" },
    clusters.map((it) => branch(it, template)),
  );
  return [notice("info", summary), warningNotice(warnings), h("div", { class: "trace" }, stages, branches)];
}

/**
 * @param {string} title
 * @param {Children} content
 */
const stage = (title, ...content) => h("li", {}, h("div", { class: "trace-node" }, h("h3", {}, title), content));

/**
 * @param {ClusterTrace} member
 * @param {Trace["template"]} template
 */
function branch({ name, state, explanation, stale, status, overrides, work, live }, template) {
  const overrideLines = overrides.map(({ policy, applied, error }) =>
    h(
      "div",
      {},
      objectLink(policy, CONTROL_PLANE),
      " ",
      error ? [badge("Fails", "bad"), " ", ownWords(error)] : !applied && badge("Not applied yet", "warn"),
    ),
  );
  const replicas = live?.replicas !== undefined && ` · ${live.readyReplicas ?? 0} of ${live.replicas} ready`;
  const node = h(
    "div",
    { class: "trace-node" },
    row(
      h("h2", {}, name),
      stateBadge(state),
      stale && badge("Stale", "warn", "The member is not ready, so this may be long out of date"),
    ),
    h("p", {}, ownWords(explanation)),
    status && !status.ok && status.message && muted(status.message),
    facts(
      [
        ["Overrides", overrides.length > 0 && overrideLines],
        ["Carried by", work && objectLink(work.object, CONTROL_PLANE)],
        ["Runs as", live && [objectLink(template, name), replicas, !live.managed && " · not managed"]],
      ],
      "pairs",
    ),
    live && differenceTable(live.differences),
  );
  return h("li", { class: `${toneOf(state)} ${state === "unplaced" ? "unplaced" : ""}`, "aria-label": name }, node);
}
