// Takes objects over from a KubeFed that is running.

import { riskCodes } from "../../api/preview.js";
import { createHandover } from "../../api/writes.js";
import { download, h } from "../../ui/dom.js";
import { countOf, splitList } from "../../ui/format.js";
import { checkbox, field, fields, form, keptInAddress, submitButton, suggestions, textInput } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { notice } from "../../ui/notices.js";
import { reviewJob } from "../../ui/review.js";
import { chips } from "../../ui/values.js";
import { toYaml } from "../../ui/yaml.js";
import { secondPerson } from "../inputs.js";
import { migrationPlan } from "./plan.js";
import { namedObjects } from "./resource-names.js";

/**
 * @param {import("../inputs.js").Member[]} members
 * @param {import("../../routes.js").Visit} visit
 */
export function handoverForm(members, { query, signal }) {
  const host = textInput({ name: "host", required: true });
  const namespace = textInput({ name: "namespace", required: true });
  const objects = textInput({ name: "objects", placeholder: "e.g. deploy/web" });
  const renames = textInput({ name: "renames", placeholder: "e.g. cluster2=member2" });
  const second = secondPerson();

  function plan() {
    const resources = namedObjects(objects.value);
    const request = {
      host: host.value.trim(),
      namespace: namespace.value.trim(),
      all: resources.length === 0,
      resources,
      renameClusters: splitList(renames.value),
      requireApproval: true,
      requireOtherApprover: second.input.checked,
    };
    reviewJob({
      title: `Take ${request.namespace} over from KubeFed`,
      action: "Start hand-over",
      send: createHandover(request),
      draw: (/** @type {import("../../api/types.js").HandoverPlan} */ { migration, originals }, impact) => [
        originals.length > 0 && originalsNotice(originals, { ...request, accept: riskCodes(migration.findings) }),
        migrationPlan(migration, impact),
      ],
      isPointless: ({ migration, originals }) => migration.objects.length === 0 && originals.length === 0,
      signal,
    });
  }

  const element = form(
    plan,
    h(
      "p",
      { class: "muted" },
      "First stop whatever applies your Federated objects, and leave KubeFed's controller running.",
    ),
    fields(
      field("Host", host, "The cluster that runs KubeFed."),
      field("Namespace", namespace, "All of it, unless you name objects."),
      field("Only these objects", objects),
      field("Renamed clusters", renames, "KubeFed's name, then Karmada's."),
    ),
    row(submitButton("Preview hand-over"), second.element),
    suggestions(host, async () => members.map((it) => it.name)),
  );
  return card("What to take over", keptInAddress(element, query));
}

/**
 * @param {import("../../api/types.js").Manifest[]} deleted
 * @param {{namespace: string, accept: string[]}} request
 */
function originalsNotice(deleted, request) {
  // The plan on the screen hides Secret values, without which the originals could not be applied again.
  async function save() {
    const { originals } = await createHandover({ ...request, showSecrets: true })({ dryRun: true });
    download(`kubefed-${request.namespace}.yaml`, new Blob([`${originals.map(toYaml).join("\n---\n")}\n`]));
  }
  return notice(
    "warn",
    `Once you approve the job, it deletes ${countOf(deleted.length, "Federated object")}`,
    chips(deleted.map((it) => `${it.kind} ${it.metadata.name}`)),
    h("p", {}, "Applying the originals again is the only way back to KubeFed. The file holds their Secret values."),
    form(save, row(submitButton("Download the originals", ""))),
    checkbox("I have saved the originals. They cannot be downloaded once the job has begun", { required: true })
      .element,
  );
}
