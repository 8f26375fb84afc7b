// The actions that change an app's template or its overrides.

/** @import {Send} from "../../api/writes.js" */
/** @import {Subject} from "./app.js" */
import { getTemplate } from "../../api/gateway.js";
import { ApiError } from "../../api/problem.js";
import { actOnTemplate, patchInCluster, patchTemplate, releaseScheduling, replaceTemplate } from "../../api/writes.js";
import { countOf } from "../../ui/format.js";
import { button, field, fields, form, select, submitButton, textArea, textInput } from "../../ui/forms.js";
import { row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { muted } from "../../ui/values.js";
import { draftOf, keepDraft, discardDraft } from "./drafts.js";
import { containerNames, containerPatch, editable, replicasPatch, withRecordHidden, withRecordOf } from "./patches.js";

/**
 * @param {Subject} subject
 * @param {{title: string, action: string, send: Send}} write
 * @param {string} [draft] The form whose draft it saves.
 */
function reviewEdit(subject, write, draft = "") {
  /** @param {{impact: import("../../api/types.js").MemberImpact[]}} result */
  function outcome({ impact }) {
    const members = (/** @type {typeof impact} */ effects) =>
      countOf(new Set(effects.map(({ cluster }) => cluster)).size, "member");
    const blocked = impact.filter(({ fate }) => fate === "blocked");
    const held = impact.filter(({ fate, paused }) => paused && (fate === "created" || fate === "updated"));
    if (blocked.length > 0) return `Saved, but it will not arrive in ${members(blocked)}.`;
    if (held.length > 0) return `Saved. A pause holds it back from ${members(held)}.`;
    return impact.length > 0 ? `Saved. Karmada is sending it to ${members(impact)}.` : "Saved. No member changes.";
  }
  function onDone() {
    discardDraft(subject, draft);
    subject.onChanged();
  }
  review({ ...write, outcome, onDone, signal: subject.signal });
}

/** @param {Subject} subject */
export function editForm(subject) {
  const { template, signal } = subject;
  const fresh = editable(subject.manifest);
  /** @type {{loaded: string, text: string}} */
  const draft = draftOf(subject, "edit") ?? { loaded: fresh, text: withRecordHidden(fresh) };
  const text = textArea({ rows: 22, required: true, oninput: keep }, draft.text);

  function keep() {
    draft.text = text.value;
    keepDraft(subject, "edit", draft);
  }

  const readLatest = async () => editable(await getTemplate(template, signal));

  async function reload() {
    draft.loaded = await readLatest();
    text.value = withRecordHidden(draft.loaded);
    discardDraft(subject, "edit");
  }

  /** @type {Send} */
  async function send(guard) {
    if ((await readLatest()) !== draft.loaded) {
      const detail =
        "Someone has changed it since you began, and your text would undo that. Copy your changes, close this, and press “Load the latest”.";
      throw new ApiError({ title: "Changed meanwhile", reason: "CONFLICT", status: 409, detail });
    }
    return replaceTemplate(template, withRecordOf(text.value, draft.loaded))(guard);
  }

  return form(
    () => reviewEdit(subject, { title: `Edit ${template.name}`, action: "Save", send }, "edit"),
    field("Template", text, "Each cluster keeps its own values."),
    row(submitButton("Preview edit"), button("Load the latest", reload)),
  );
}

/** @param {Subject} subject */
export function scaleForm(subject) {
  const { template, manifest } = subject;
  // A stopped template keeps its count, since Karmada would withdraw one that has none.
  const isStopped = manifest.metadata.annotations?.["gateway.karmada.io/scaled-to-zero"] !== undefined;
  const count = textInput({ value: isStopped ? 0 : manifest.spec.replicas, inputmode: "numeric", required: true });
  return form(
    () =>
      reviewEdit(subject, {
        title: `Scale ${template.name} to ${count.value.trim()}`,
        action: "Scale",
        send: patchTemplate(template, replicasPatch(count.value)),
      }),
    fields(field("Replicas", count, "A cluster that has a count of its own keeps that.")),
    row(submitButton("Preview scaling")),
  );
}

/** @param {Subject} subject */
export function ownValueForm(subject) {
  const { template, manifest, placed } = subject;
  const containers = containerNames(manifest);
  /** @type {(names: string[]) => HTMLSelectElement} */
  const oneOf = (names) =>
    select(
      names.map((name) => [name, name]),
      undefined,
    );
  const [cluster, container] = [oneOf(placed), oneOf(containers)];
  const [variable, value] = [textInput({ required: true }), textInput()];
  const patch = textArea({ rows: 6, required: true, placeholder: "spec:\n  minReadySeconds: 10" });
  const inContainer = (/** @type {object} */ change) => containerPatch(manifest, { name: container.value, ...change });
  const kinds = [
    {
      label: "Image",
      isOffered: containers.length > 0,
      inputs: [container, value],
      patch: () => inContainer({ image: value.value.trim() }),
    },
    {
      label: "Environment variable",
      isOffered: containers.length > 0,
      inputs: [container, variable, value],
      patch: () => inContainer({ env: [{ name: variable.value.trim(), value: value.value, valueFrom: null }] }),
    },
    {
      label: "Replicas",
      isOffered: manifest.spec?.replicas !== undefined,
      inputs: [value],
      patch: () => replicasPatch(value.value),
    },
    { label: "Anything, by a patch", isOffered: true, inputs: [patch], patch: () => patch.value },
  ].filter(({ isOffered }) => isOffered);
  const kind = oneOf(kinds.map(({ label }) => label));
  const inputFields = [
    field("Container", container),
    field("Variable", variable),
    field("Value", value),
    field("Patch", patch, "In YAML or JSON, as for kubectl patch."),
  ];

  function showInputs() {
    /** @type {HTMLElement[]} */
    const wanted = kinds[kind.selectedIndex].inputs;
    [container, variable, value, patch].forEach(
      (input, index) => (input.disabled = inputFields[index].hidden = !wanted.includes(input)),
    );
  }

  const controls = [cluster, kind, container, variable, value, patch];
  /** @type {string[]} */
  const typed = draftOf(subject, "value") ?? [];
  typed.forEach((text, index) => (controls[index].value = text));
  // What was chosen may no longer be offered.
  for (const choice of [cluster, kind, container]) choice.selectedIndex = Math.max(0, choice.selectedIndex);
  for (const control of controls)
    control.addEventListener("input", () =>
      keepDraft(
        subject,
        "value",
        controls.map((each) => each.value),
      ),
    );
  kind.addEventListener("change", showInputs);
  showInputs();
  return form(
    () =>
      reviewEdit(
        subject,
        {
          title: `Change ${template.name} in ${cluster.value} alone`,
          action: "Save",
          send: patchInCluster(template, cluster.value, kinds[kind.selectedIndex].patch()),
        },
        "value",
      ),
    muted("It is kept as an override, and stays through later edits of the template."),
    fields(field("Cluster", cluster), field("What", kind), inputFields.slice(0, -1)),
    inputFields.at(-1),
    row(submitButton("Preview change")),
  );
}

/** @param {Subject} subject */
export const restart = (subject) =>
  reviewEdit(subject, {
    title: `Restart ${subject.template.name}`,
    action: "Restart",
    send: actOnTemplate(subject.template, "restart"),
  });

/** @param {Subject} subject */
export const repair = (subject) =>
  reviewEdit(subject, {
    title: `Bring the overrides of ${subject.template.name} in line with it`,
    action: "Repair",
    send: actOnTemplate(subject.template, "repair"),
  });

/** @param {Subject} subject */
export const schedule = (subject) =>
  reviewEdit(subject, {
    title: `Let Karmada schedule ${subject.template.name} again`,
    action: "Release scheduling",
    send: releaseScheduling(subject.template),
  });
