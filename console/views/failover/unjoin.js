import { unjoinCluster } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { checkbox, form, submitButton } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { unjoinRadius } from "./blast-radius.js";

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function unjoinForm(name, signal) {
  const deletion = checkbox(
    "Also delete what Karmada manages there, and the namespaces that it created, with everything in them",
  );
  function plan() {
    const deleteWorkloads = deletion.input.checked;
    review({
      title: deleteWorkloads ? `Unjoin ${name} and delete its workloads` : `Unjoin ${name}`,
      action: deleteWorkloads ? "Unjoin and delete" : "Unjoin",
      isDangerous: true,
      typedName: name,
      dryRun: (accept) => unjoinCluster(name, { deleteWorkloads, accept, dryRun: true }),
      draw: ({ impact }) => unjoinRadius(impact),
      essence: ({ impact }) => impact.filter((it) => it.fate === "deleted"),
      send: (accept, requestId) => unjoinCluster(name, { deleteWorkloads, accept, requestId }),
      usesRequestId: true,
      onDone: ({ id }) => go("job", { id }),
      signal,
    });
  }
  const lead = h(
    "p",
    { class: "muted" },
    `Karmada lets go of ${name} and loses its accounts there. The workloads keep running, unmanaged.`,
  );
  return card("Unjoin", form(plan, lead, deletion.element, row(submitButton("Preview unjoin", ""))));
}
