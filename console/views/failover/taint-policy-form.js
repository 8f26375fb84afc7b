/** @import {ConditionTest, Forecast, TaintEffect, TaintPolicy} from "../../api/types.js" */
import { createTaintPolicy, replaceTaintPolicy } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { formatTaint } from "../../ui/format.js";
import { button, checkboxes, field, fields, form, select, submitButton, textInput } from "../../ui/forms.js";
import { part, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { chips, muted } from "../../ui/values.js";
import { clusterOptions } from "../inputs.js";
import { taintRadius } from "./blast-radius.js";
import { taintFields } from "./taints.js";

const STATUSES = ["True", "False", "Unknown"];

/**
 * Any number of like groups of fields.
 * @template T
 * @param {string} title
 * @param {T[]} entries
 * @param {(entry?: T) => {element: import("../../ui/dom.js").Child, value: () => T}} draw
 */
function repeated(title, entries, draw) {
  /** @type {Set<() => T>} */
  const readers = new Set();
  const list = h("div", { class: "stack tight" });
  /** @param {T} [entry] */
  function add(entry) {
    const { element, value } = draw(entry);
    function drop() {
      readers.delete(value);
      line.remove();
    }
    const line = list.appendChild(h("div", { class: "toolbar" }, element, button("Remove", drop, "quiet")));
    readers.add(value);
  }
  entries.forEach(add);
  return {
    element: part(
      title,
      list,
      button("Add another", () => add(), "small"),
    ),
    values: () => [...readers].map((read) => read()),
  };
}

/** @param {ConditionTest} [test] */
function conditionFields(test = { conditionType: "", operator: "In", statusValues: [] }) {
  const type = textInput({ value: test.conditionType, required: true });
  const operator = select(
    [
      ["In", "is"],
      ["NotIn", "is not"],
    ],
    test.operator,
  );
  const statuses = checkboxes(
    "Status",
    STATUSES.map((value) => [value, value]),
    test.statusValues,
  );
  return {
    element: [field("Condition", type), field("Test", operator), statuses.element],
    value: () => ({ conditionType: type.value.trim(), operator: operator.value, statusValues: statuses.values() }),
  };
}

/** @param {TaintEffect[]} effects */
export function taintEffects(effects) {
  const listed = (/** @type {import("../../api/types.js").Taint[]} */ taints) =>
    taints.length > 0 ? chips(taints.map(formatTaint)) : muted("–");
  return part(
    "Effect on each member",
    effects.length === 0
      ? muted("No member's taints change.")
      : table("Taints by member", effects, [
          ["Member", ({ cluster }) => cluster],
          ["Has", ({ present }) => listed(present)],
          ["Gets", ({ added }) => listed(added)],
          ["Loses", ({ removed }) => listed(removed)],
        ]),
  );
}

/**
 * @param {TaintPolicy | undefined} policy The one to edit.
 * @param {import("../inputs.js").Member[]} members
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
export function taintPolicyForm(policy, members, onDone, signal) {
  const ready = (/** @type {string} */ operator) => [{ conditionType: "Ready", operator, statusValues: ["True"] }];
  const name = textInput({
    value: policy?.name,
    required: true,
    disabled: Boolean(policy),
    placeholder: "e.g. unhealthy",
  });
  const named = policy?.targetClusters?.clusterNames ?? [];
  // A policy may name a cluster that has not joined.
  const absent = named
    .filter((cluster) => members.every((member) => member.name !== cluster))
    .map((cluster) => ({ name: cluster, ready: false }));
  const clusters = checkboxes(
    "Only these members",
    clusterOptions([...members, ...absent]),
    named,
    policy ? "Its selectors and exclusions stay as they are." : "With none chosen, it watches all.",
  );
  const taints = repeated("Taints", policy?.taints ?? [{ key: "", effect: "NoSchedule" }], taintFields);
  const addOn = repeated("Add them when all of these hold", policy?.addOnConditions ?? ready("NotIn"), conditionFields);
  const removeOn = repeated(
    "Remove them when all of these hold",
    policy?.removeOnConditions ?? ready("In"),
    conditionFields,
  );

  function plan() {
    const targets = { ...policy?.targetClusters, clusterNames: clusters.values() };
    const rules = {
      targetClusters: policy?.targetClusters || targets.clusterNames.length > 0 ? targets : undefined,
      taints: taints.values(),
      addOnConditions: addOn.values(),
      removeOnConditions: removeOn.values(),
    };
    const label = name.value.trim();
    const evicts = rules.taints.some(({ effect }) => effect === "NoExecute");
    review({
      title: `${policy ? "Change" : "Create"} the taint policy ${label}`,
      action: "Save policy",
      isDangerous: evicts,
      typedName: evicts ? label : undefined,
      send: policy
        ? replaceTaintPolicy(label, { ...rules, resourceVersion: policy.resourceVersion })
        : createTaintPolicy({ name: label, ...rules }),
      draw: (/** @type {{policy: TaintPolicy, forecasts: Forecast[]}} */ answer) => [
        taintEffects(answer.policy.clusters),
        evicts && taintRadius(answer.forecasts),
      ],
      outcome: () => `Saved ${label}.`,
      onDone,
      signal,
    });
  }

  return form(
    plan,
    fields(field("Name", name)),
    clusters.element,
    taints.element,
    addOn.element,
    removeOn.element,
    row(submitButton("Preview policy")),
  );
}
