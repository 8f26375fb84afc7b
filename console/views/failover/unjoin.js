import { unjoinCluster } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { checkbox, form, submitButton } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { reviewJob } from "../../ui/review.js";
import { secondPerson } from "../inputs.js";
import { unjoinRadius } from "./blast-radius.js";

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function unjoinForm(name, signal) {
  const deletion = checkbox(
    "Also delete what Karmada manages there, and the namespaces that it created, with everything in them",
  );
  const second = secondPerson();
  function plan() {
    const deleteWorkloads = deletion.input.checked;
    reviewJob({
      title: deleteWorkloads ? `Unjoin ${name} and delete its workloads` : `Unjoin ${name}`,
      action: deleteWorkloads ? "Unjoin and delete" : "Unjoin",
      isDangerous: true,
      typedName: name,
      send: unjoinCluster(name, { deleteWorkloads, requireOtherApprover: second.input.checked }),
      draw: (_, impact) => unjoinRadius(impact),
      signal,
    });
  }
  const lead = h(
    "p",
    { class: "muted" },
    `Karmada lets go of ${name} and loses its accounts there. The workloads keep running, unmanaged.`,
  );
  return card("Unjoin", form(plan, lead, deletion.element, second.element, row(submitButton("Preview unjoin", ""))));
}
