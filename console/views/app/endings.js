// The ways out for an app: to Git, back to its members, or away.

/** @import {Subject} from "./app.js" */
import { exportAsYaml, exportResources } from "../../api/gateway.js";
import { deleteTemplate, releaseResources } from "../../api/writes.js";
import { go } from "../../routes.js";
import { download, fill, h } from "../../ui/dom.js";
import { formatRef } from "../../ui/format.js";
import { checkbox, field, fields, form, submitButton, textInput } from "../../ui/forms.js";
import { row } from "../../ui/layout.js";
import { warningNotice } from "../../ui/notices.js";
import { ownWords } from "../../ui/own-words.js";
import { review, reviewJob } from "../../ui/review.js";
import { chips, muted } from "../../ui/values.js";
import { isEmptyRollback, rollbackPlan } from "../jobs/rollback.js";

const NAMING_LABELS = ["app.kubernetes.io/instance", "app.kubernetes.io/name", "app"];

/** @param {Subject} subject */
export function exportForm({ template: { namespace }, manifest, signal }) {
  const own = manifest.metadata.labels ?? {};
  const key = NAMING_LABELS.find((label) => label in own);
  const labels = textInput({ value: key && `${key}=${own[key]}`, placeholder: "The whole namespace" });
  const secrets = checkbox("Include Secrets, with their values");
  const saved = h("div", { class: "stack tight", role: "status" });

  async function save() {
    const query = { namespace, labelSelector: labels.value.trim(), showSecrets: secrets.input.checked };
    const [{ manifests, omitted, warnings }, file] = await Promise.all([
      exportResources(query, signal),
      exportAsYaml(query),
    ]);
    download(`${namespace}.yaml`, file);
    fill(
      saved,
      row(`${namespace}.yaml has`, chips(manifests.map(({ kind, metadata }) => `${kind} ${metadata.name}`))),
      omitted.length > 0 && row("Left out for their Secret values", chips(omitted.map(formatRef))),
      warningNotice(warnings),
    );
  }

  return form(
    save,
    muted("The templates with their policies and overrides, for Git. Applying them again changes nothing."),
    fields(field("Only with these labels", labels, "A ConfigMap or a Service that lacks them is left out.")),
    row(submitButton("Download"), secrets.element),
    saved,
  );
}

/** @param {Subject} subject */
export function release({ template: { type, namespace, name }, signal }) {
  reviewJob({
    title: `Release ${name}, so that it runs on without Karmada`,
    action: "Release",
    send: releaseResources({ namespace, resources: [{ type, name }] }),
    draw: rollbackPlan,
    isPointless: isEmptyRollback,
    signal,
  });
}

/** @param {Subject} subject */
export function deleteForm({ template, signal }) {
  const copies = checkbox("Also delete its copies where their policy preserves them", { checked: true });
  function plan() {
    const deleteWorkloads = copies.input.checked;
    review({
      title: `Delete ${template.name}`,
      action: "Delete",
      isDangerous: true,
      typedName: template.name,
      send: deleteTemplate(template, deleteWorkloads),
      usesRequestId: deleteWorkloads,
      outcome: (/** @type {{results: {message?: string}[]}} */ { results }) =>
        `Deleted ${template.name}${results[0]?.message ? `; ${ownWords(results[0].message)}` : ""}.`,
      onDone: ({ jobId }) => (jobId ? go("job", { id: jobId }) : go("apps")),
      signal,
    });
  }
  return form(
    plan,
    muted("To keep it running without Karmada, release it instead."),
    copies.element,
    row(submitButton("Preview deletion", "")),
  );
}
