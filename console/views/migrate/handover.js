// Takes objects over from a KubeFed that is running.

import { createHandover } from "../../api/gateway.js";
import { go, remember } from "../../routes.js";
import { download, h } from "../../ui/dom.js";
import { countOf, splitList } from "../../ui/format.js";
import { field, fields, form, submitButton, suggestions, textInput } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { chips } from "../../ui/values.js";
import { toYaml } from "../../ui/yaml.js";
import { migrationPlan } from "./plan.js";
import { resourceNames } from "./resource-names.js";

/**
 * @param {import("../../api/types.js").Cluster[]} fleet
 * @param {import("../../routes.js").Visit["query"]} query
 * @param {AbortSignal} signal
 */
export function handoverForm(fleet, query, signal) {
  const host = textInput({ value: query.host, required: true });
  const namespace = textInput({ value: query.namespace, required: true });
  const objects = textInput({ value: query.objects, placeholder: "e.g. deploy/web" });
  const renames = textInput({ value: query.renames, placeholder: "e.g. cluster2=member2" });

  function plan() {
    const resources = resourceNames(objects.value);
    const request = {
      host: host.value.trim(),
      namespace: namespace.value.trim(),
      all: resources.length === 0,
      resources,
      renameClusters: splitList(renames.value),
      requireApproval: true,
    };
    review({
      title: `Take ${request.namespace} over from KubeFed`,
      action: "Start hand-over",
      dryRun: async (accept) => {
        const { migration, originals } = await createHandover({ ...request, accept, dryRun: true });
        return { ...migration, originals, accept };
      },
      draw: (it) => [
        it.originals.length > 0 && originalsNotice(it.originals, { ...request, accept: it.accept }),
        migrationPlan(it),
      ],
      essence: (it) => [it.objects, it.originals],
      isPointless: (it) => it.objects.length === 0 && it.originals.length === 0,
      send: (accept, requestId) => createHandover({ ...request, accept, requestId }),
      usesRequestId: true,
      onDone: ({ id }) => go("job", { id }),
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
    row(submitButton("Preview hand-over")),
    suggestions(host, async () => fleet.map((it) => it.name)),
  );
  element.addEventListener("change", () =>
    remember({ host: host.value, namespace: namespace.value, objects: objects.value, renames: renames.value }),
  );
  return card("What to take over", element);
}

/**
 * @param {import("../../api/types.js").Manifest[]} deleted
 * @param {{namespace: string, accept: string[]}} request
 */
function originalsNotice(deleted, request) {
  // The plan on the screen hides Secret values, without which the originals could not be applied again.
  async function save() {
    const { originals } = await createHandover({ ...request, dryRun: true, showSecrets: true });
    download(`kubefed-${request.namespace}.yaml`, new Blob([`${originals.map(toYaml).join("\n---\n")}\n`]));
  }
  return notice(
    "warn",
    `Once you approve the job, it deletes ${countOf(deleted.length, "Federated object")}`,
    chips(deleted.map((it) => `${it.kind} ${it.metadata.name}`)),
    h("p", {}, "Applying the originals again is the only way back to KubeFed. The file holds their Secret values."),
    form(save, row(submitButton("Download the originals", ""))),
  );
}
