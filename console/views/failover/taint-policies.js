// ClusterTaintPolicies: the rules by which Karmada taints a member when its conditions change.

/** @import {ConditionTest, TaintEffect, TaintPolicy} from "../../api/types.js" */
import { listClusters, listTaintPolicies } from "../../api/gateway.js";
import { deleteTaintPolicy } from "../../api/writes.js";
import { fill, h } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { formatTaint } from "../../ui/format.js";
import { button } from "../../ui/forms.js";
import { card, facts, row } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { longList } from "../../ui/table.js";
import { chips, muted } from "../../ui/values.js";
import { clustersPage } from "./clusters-page.js";
import { taintEffects, taintPolicyForm } from "./taint-policy-form.js";

/** @param {import("../../routes.js").Visit} visit */
export function taintPoliciesView({ signal }) {
  const editor = h("div");
  /** A button outlasts a change that does not show, so it looks its policy up here. @type {TaintPolicy[]} */
  let latest = [];

  /** @param {TaintPolicy} [policy] */
  function edit(policy) {
    const draw = (/** @type {import("../inputs.js").Member[]} */ members) =>
      card(
        {
          title: policy ? `Edit ${policy.name}` : "New taint policy",
          aside: policy && button("Discard", () => edit(), "quiet"),
        },
        taintPolicyForm(policy, members, onChanged, signal),
      );
    fill(editor, loader({ read: () => listClusters(signal), draw, signal }).element);
    if (policy) editor.scrollIntoView();
  }

  function onChanged() {
    policies.refresh();
    edit();
  }

  /**
   * @param {TaintPolicy} policy
   * @param {boolean} removeTaints
   */
  function remove({ name }, removeTaints) {
    review({
      title: `Delete the taint policy ${name}${removeTaints ? " and its taints" : ""}`,
      action: "Delete",
      isDangerous: true,
      send: deleteTaintPolicy(name, removeTaints),
      draw: (/** @type {{clusters: TaintEffect[]}} */ { clusters }) => taintEffects(clusters),
      outcome: () => `Deleted ${name}.`,
      onDone: onChanged,
      signal,
    });
  }

  /** @param {TaintPolicy} policy */
  function entry(policy) {
    const { name, taints, addOnConditions, removeOnConditions, clusters, findings } = policy;
    const tainted = clusters.filter(({ present }) => present.length > 0).map(({ cluster }) => cluster);
    return [
      row(
        h("b", { class: "grow" }, name),
        button("Edit…", () => edit(latest.find((listed) => listed.name === name)), "small", `Edit ${name}`),
        button("Delete…", () => remove(policy, false), "small", `Delete ${name}`),
        tainted.length > 0 &&
          button("Delete with its taints…", () => remove(policy, true), "small", `Delete ${name} with its taints`),
      ),
      facts([
        ["Taints", chips(taints.map(formatTaint))],
        ["Added when", inWords(addOnConditions)],
        ["Removed when", inWords(removeOnConditions)],
        ["Watches", chips(clusters.map(({ cluster }) => cluster))],
        ["Tainted now", tainted.length > 0 ? chips(tainted) : muted("None")],
      ]),
      findingList(findings),
    ];
  }

  const policies = loader({
    read: async () => (latest = await listTaintPolicies(signal)),
    draw: (all) =>
      all.length > 0
        ? longList("Taint policies", all, entry)
        : emptyState(
            "There is no taint policy",
            "One lets Karmada taint a member that fails, and lift that when it recovers.",
          ),
    signal,
    everyMs: 10_000,
  });
  edit();
  return clustersPage("taint-policies", card("Taint policies", policies.element), editor);
}

/** @param {ConditionTest[]} tests */
const inWords = (tests) =>
  tests
    .map(
      ({ conditionType, operator, statusValues }) =>
        `${conditionType} is ${operator === "NotIn" ? "not " : ""}${statusValues.join(" or ")}`,
    )
    .join(", and ") || muted("Never");
