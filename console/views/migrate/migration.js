// Migrates objects that run in members.

import { createMigration } from "../../api/gateway.js";
import { go, remember } from "../../routes.js";
import { splitList } from "../../ui/format.js";
import { checkbox, checkboxes, field, fields, form, submitButton, textInput } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { clusterOptions, nameSuggestions } from "../inputs.js";
import { migrationPlan } from "./plan.js";
import { resourceNames } from "./resource-names.js";

/** @type {[string, string][]} */
const RELATED = [
  ["services", "Services"],
  ["ingresses", "Ingresses"],
  ["autoscalers", "Autoscalers"],
  ["budgets", "Disruption budgets"],
  ["rbac", "Roles and bindings"],
];

/**
 * @param {import("../../api/types.js").Cluster[]} fleet
 * @param {import("../../routes.js").Visit["query"]} query
 * @param {AbortSignal} signal
 */
export function migrationForm(fleet, query, signal) {
  const clusters = checkboxes(
    "Clusters",
    clusterOptions(fleet),
    splitList(query.clusters),
    "The members that the objects run in.",
  );
  const namespace = textInput({ value: query.namespace, required: true });
  const objects = textInput({ value: query.objects, placeholder: "e.g. deploy/web, cm/settings" });
  const labels = textInput({ value: query.labels, placeholder: "e.g. app=web" });
  const exclude = textInput({ value: query.exclude, placeholder: "e.g. jobs, secret/legacy" });
  const related = checkboxes(
    "Also take a workload's",
    RELATED,
    splitList(query.related),
    "What it refers to, such as ConfigMaps, always comes along.",
  );
  const approval = checkbox("Wait for my approval after the proof", { checked: true });

  function plan() {
    if (clusters.values().length === 0) throw new Error("Choose at least one cluster.");
    const [resources, labelSelector] = [resourceNames(objects.value), labels.value.trim()];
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
      requireApproval: approval.input.checked,
    };
    review({
      title: `Migrate ${request.namespace} from ${request.clusters.join(", ")}`,
      action: "Start migration",
      dryRun: (accept) => createMigration({ ...request, accept, dryRun: true }),
      draw: migrationPlan,
      essence: (it) => it.objects,
      isPointless: (it) => it.objects.length === 0,
      send: (accept, requestId) => createMigration({ ...request, accept, requestId }),
      usesRequestId: true,
      onDone: ({ id }) => go("job", { id }),
      signal,
    });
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
    row(submitButton("Preview migration"), approval.element),
    nameSuggestions(
      namespace,
      () => ({ type: "namespaces", operationScope: "members", clusters: clusters.values() }),
      signal,
    ),
  );
  element.addEventListener("change", () =>
    remember({
      clusters: clusters.values().join(),
      namespace: namespace.value,
      objects: objects.value,
      labels: labels.value,
      exclude: exclude.value,
      related: related.values().join(),
    }),
  );
  return card("What to migrate", element);
}
