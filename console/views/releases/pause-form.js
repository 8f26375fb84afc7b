import { pausePropagation } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { checkboxes, durationInput, field, fields, form, select, submitButton, textInput } from "../../ui/forms.js";
import { row } from "../../ui/layout.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { objectName } from "../../ui/values.js";
import { clusterOptions, nameSuggestions } from "../inputs.js";

/**
 * @param {import("../../api/types.js").Cluster[]} fleet
 * @param {AbortSignal} signal
 */
export function pauseForm(fleet, signal) {
  const scope = select(
    [
      ["workload", "A workload"],
      ["policy", "All that a policy places"],
      ["all", "Everything"],
    ],
    "workload",
    { onchange: showFields },
  );
  const [type, namespace, name] = [
    textInput({ value: "deployments", required: true }),
    textInput(),
    textInput({ required: true }),
  ];
  const [reason, ttl] = [
    textInput({ maxlength: 1000, placeholder: "e.g. Release 2.4" }),
    durationInput({ placeholder: "Never" }),
  ];
  const clusters = checkboxes(
    "Only in",
    clusterOptions(fleet),
    [],
    "With none chosen, it holds every cluster, also one that joins later.",
  );
  const targetFields = [field("Type", type), field("Namespace", namespace), field("Name", name)];

  function showFields() {
    [type, namespace, name].forEach((input, index) => {
      input.disabled = targetFields[index].hidden =
        scope.value === "all" || (scope.value === "policy" && input === type);
    });
    namespace.placeholder = scope.value === "policy" ? "None, if cluster-wide" : "default";
  }

  function target() {
    const named = { namespace: namespace.value.trim(), name: name.value.trim() };
    if (scope.value === "all") return { all: true };
    return scope.value === "policy" ? { policy: named } : { workload: { type: type.value.trim(), ...named } };
  }

  function templates() {
    const policies = namespace.value ? "propagationpolicies" : "clusterpropagationpolicies";
    return { type: scope.value === "policy" ? policies : type.value.trim(), namespace: namespace.value.trim() };
  }

  function plan() {
    const request = {
      ...target(),
      clusters: clusters.values(),
      reason: reason.value.trim(),
      ttl: ttl.value || undefined,
    };
    const place = request.clusters.join(", ") || "all clusters";
    review({
      title: `Pause ${scope.value === "all" ? "everything" : name.value.trim()} in ${place}`,
      action: "Pause",
      dryRun: (accept) => pausePropagation({ ...request, accept, dryRun: true }),
      draw: ({ objects }) => [
        request.ttl && notice("warn", `It resumes by itself after ${request.ttl}, whatever is pending then`),
        objects.length > 0 &&
          table("Objects to hold", objects, [
            ["Edits would be held for", (it) => objectName(it.object)],
            ["Cluster", (it) => it.cluster],
          ]),
      ],
      essence: ({ objects }) => objects.map((it) => [it.object, it.cluster]),
      send: (accept, requestId) => pausePropagation({ ...request, accept, requestId }),
      usesRequestId: true,
      outcome: ({ partial }) => (partial ? "The pause stands, but some objects do not show it yet." : "Paused."),
      onDone: ({ pause, partial }) => go(partial ? "job" : "pause", { id: pause.id }),
      signal,
    });
  }

  showFields();
  return form(
    plan,
    fields(field("What", scope), targetFields),
    fields(field("Reason", reason), field("Resume by itself after", ttl)),
    fleet.length > 0 && clusters.element,
    row(submitButton("Preview pause")),
    nameSuggestions(namespace, () => ({ type: "namespaces" }), signal),
    nameSuggestions(name, templates, signal),
  );
}
