/** @import {PauseResult} from "../../api/types.js" */
import { pausePropagation } from "../../api/writes.js";
import { go } from "../../routes.js";
import { formatSpan } from "../../ui/format.js";
import {
  checkboxes,
  durationField,
  field,
  fields,
  form,
  keptInAddress,
  select,
  submitButton,
  textInput,
} from "../../ui/forms.js";
import { row } from "../../ui/layout.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { objectName } from "../../ui/values.js";
import { viewer } from "../../viewer.js";
import { clusterOptions, nameSuggestions } from "../inputs.js";

/**
 * @param {import("../inputs.js").Member[]} members
 * @param {() => {label: string, namespace?: string, request: object}} target
 * @param {import("../../ui/dom.js").Child} targetFields
 * @param {AbortSignal} signal
 */
function pauseFormFor(members, target, targetFields, signal) {
  const reason = textInput({ name: "reason", maxlength: 1000, placeholder: "e.g. Release 2.4" });
  const ttl = durationField("Resume by itself after", "Never");
  const clusters = checkboxes(
    "Only in",
    clusterOptions(members),
    [],
    "With none chosen, it holds every cluster, also one that joins later.",
    "clusters",
  );

  function plan() {
    const { label, namespace, request: named } = target();
    const request = { ...named, clusters: clusters.values(), reason: reason.value.trim(), ttl: ttl.value() };
    review({
      title: `Pause ${label} in ${request.clusters.join(", ") || "all clusters"}`,
      action: "Pause",
      send: pausePropagation(request),
      usesRequestId: true,
      draw: (/** @type {PauseResult} */ { objects }) => [
        request.ttl &&
          notice(
            "warn",
            `It resumes by itself after ${formatSpan(1000 * parseInt(request.ttl))}, whatever is pending then`,
          ),
        objects.length > 0 &&
          table("Objects to hold", objects, [
            ["Edits would be held for", ({ object }) => objectName(object)],
            ["Cluster", ({ cluster }) => cluster],
          ]),
      ],
      outcome: ({ partial }) => (partial ? "The pause stands, but some objects do not show it yet." : "Paused."),
      onDone: ({ pause, partial }) =>
        partial ? go("job", { id: pause.id }) : go("pause", { id: pause.id, namespace }),
      signal,
    });
  }

  return form(
    plan,
    targetFields,
    fields(field("Reason", reason), ttl.element),
    members.length > 0 && clusters.element,
    row(submitButton("Preview pause")),
  );
}

/** @param {import("../app/app.js").Subject} subject */
export function appPauseForm({ template, placed, signal }) {
  const target = () => ({ label: template.name, namespace: template.namespace, request: { workload: template } });
  return pauseFormFor(
    placed.map((name) => ({ name, ready: true })),
    target,
    undefined,
    signal,
  );
}

/**
 * @param {import("../inputs.js").Member[]} members
 * @param {string} chosenNamespace
 * @param {import("../../routes.js").Visit} visit
 */
export function pauseForm(members, chosenNamespace, { query, signal }) {
  /** @type {[string, string][]} */
  const scopes = [
    ["workload", "A workload"],
    ["policy", "All that a policy places"],
  ];
  if (viewer.seesAllNamespaces) scopes.push(["all", "Everything"]);
  const scope = select(scopes, "workload", { name: "what", onchange: showFields });
  const type = textInput({ name: "type", value: "deployments", required: true });
  const namespace = textInput({ name: "in", value: chosenNamespace });
  const name = textInput({ name: "name", required: true });
  const targetFields = [field("Type", type), field("Namespace", namespace), field("Name", name)];

  function showFields() {
    [type, namespace, name].forEach((input, index) => {
      input.disabled = targetFields[index].hidden =
        scope.value === "all" || (scope.value === "policy" && input === type);
    });
    namespace.placeholder = scope.value === "policy" ? "None, if cluster-wide" : "default";
  }

  function target() {
    if (scope.value === "all") return { label: "everything", request: { all: true } };
    const named = { namespace: namespace.value.trim(), name: name.value.trim() };
    const request = scope.value === "policy" ? { policy: named } : { workload: { type: type.value.trim(), ...named } };
    return { label: named.name, namespace: named.namespace, request };
  }

  function templates() {
    const policies = namespace.value ? "propagationpolicies" : "clusterpropagationpolicies";
    return { type: scope.value === "policy" ? policies : type.value.trim(), namespace: namespace.value.trim() };
  }

  const offered = [
    viewer.seesAllNamespaces && nameSuggestions(namespace, () => ({ type: "namespaces" }), signal),
    nameSuggestions(name, templates, signal),
  ];
  const element = keptInAddress(
    pauseFormFor(members, target, [fields(field("What", scope), targetFields), offered], signal),
    query,
  );
  showFields();
  return element;
}
