// Migrates objects that run in members.

import { createMigration } from "../../api/writes.js";
import { checkbox, checkboxes, field, fields, form, keptInAddress, submitButton, textInput } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { reviewJob } from "../../ui/review.js";
import { viewer } from "../../viewer.js";
import { clusterOptions, nameSuggestions, secondPerson } from "../inputs.js";
import { migrationPlan } from "./plan.js";
import { namedObjects, resourceNames } from "./resource-names.js";

/** @type {[string, string][]} */
const RELATED = [
  ["services", "Services"],
  ["ingresses", "Ingresses"],
  ["autoscalers", "Autoscalers"],
  ["budgets", "Disruption budgets"],
  ["rbac", "Roles and bindings"],
];

/**
 * @param {{namespace: string, clusters: string[]} & Record<string, unknown>} request
 * @param {AbortSignal} signal
 */
export function reviewMigration(request, signal) {
  reviewJob({
    title: `Migrate ${request.namespace} from ${request.clusters.join(", ")}`,
    action: "Start migration",
    send: createMigration(request),
    draw: migrationPlan,
    isPointless: ({ objects }) => objects.length === 0,
    signal,
  });
}

export function approvalChoice() {
  const [own, second] = [checkbox("Wait for approval after the proof", { checked: true }), secondPerson()];
  return {
    element: [own.element, second.element],
    values: () => ({ requireApproval: own.input.checked, requireOtherApprover: second.input.checked }),
  };
}

/**
 * @param {import("../inputs.js").Member[]} members
 * @param {import("../../routes.js").Visit} visit
 */
export function migrationForm(members, { query, signal }) {
  const clusters = checkboxes(
    "Clusters",
    clusterOptions(members),
    [],
    "The members that the objects run in.",
    "clusters",
  );
  const namespace = textInput({ name: "namespace", required: true });
  const objects = textInput({ name: "objects", placeholder: "e.g. deploy/web, cm/settings" });
  const labels = textInput({ name: "labels", placeholder: "e.g. app=web" });
  const exclude = textInput({ name: "exclude", placeholder: "e.g. jobs, secret/legacy" });
  const related = checkboxes(
    "Also take a workload's",
    RELATED,
    [],
    "What it refers to, such as ConfigMaps, always comes along.",
    "related",
  );
  const finished = checkbox(
    "Also take Jobs that have finished, which Karmada runs again if they are deleted in a member",
    { name: "finished" },
  );
  const approval = approvalChoice();

  function plan() {
    if (clusters.values().length === 0) throw new Error("Choose at least one cluster.");
    const [resources, labelSelector] = [namedObjects(objects.value), labels.value.trim()];
    // The API would take the objects of both, which is more than either field says.
    if (resources.length > 0 && labelSelector) throw new Error("Narrow it down by objects or by labels, not both.");
    const request = {
      clusters: clusters.values(),
      namespace: namespace.value.trim(),
      all: resources.length === 0 && labelSelector === "",
      resources,
      labelSelector,
      exclude: resourceNames(exclude.value),
      related: related.values(),
      accept: finished.input.checked ? ["FINISHED_JOB"] : [],
      ...approval.values(),
    };
    reviewMigration(request, signal);
  }

  const element = form(
    plan,
    clusters.element,
    fields(
      field("Namespace", namespace, "All of it, unless you narrow it down."),
      field("Only these objects", objects),
      field("Only with these labels", labels),
      field("Leave out", exclude),
    ),
    related.element,
    finished.element,
    row(submitButton("Preview migration"), approval.element),
    viewer.seesAllNamespaces &&
      nameSuggestions(
        namespace,
        () => ({ type: "namespaces", operationScope: "members", clusters: clusters.values() }),
        signal,
      ),
  );
  return card("What to migrate", keptInAddress(element, query));
}
