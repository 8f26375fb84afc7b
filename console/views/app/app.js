// One app: where it runs, what each cluster has of its own, its history, and all that can be done with it.

/** @import {Trace, WorkloadName} from "../../api/types.js" */
import { CONTROL_PLANE, getTemplate, listSuspendedScheduling, traceResource } from "../../api/gateway.js";
import { href, lastHref, remember } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { formatRef } from "../../ui/format.js";
import { button } from "../../ui/forms.js";
import { card, page, row } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { chips } from "../../ui/values.js";
import { discardDraft } from "./drafts.js";
import { editForm, ownValueForm, repair, restart, scaleForm, schedule } from "./edits.js";
import { deleteForm, exportForm, release } from "./endings.js";
import { historyCard } from "./history.js";
import { moveForm } from "./move-form.js";
import { ownValuesCard } from "./own-values.js";
import { placedIn, placementCard, readHolds } from "./placement.js";
import { appPauseForm } from "../releases/pause-form.js";

/**
 * @typedef {object} Subject What an action works on.
 * @property {WorkloadName} template
 * @property {import("../../api/types.js").Manifest} manifest
 * @property {Trace} trace
 * @property {string[]} placed
 * @property {boolean} isSchedulingSuspended
 * @property {() => void} onChanged
 * @property {AbortSignal} signal
 */

/** @typedef {{label: string, isFor?: (subject: Subject) => boolean, open: (subject: Subject) => HTMLElement | void}} Action */

/** An action opens a form, or a review at once. @type {Record<string, Action>} */
const ACTIONS = {
  edit: { label: "Edit", open: editForm },
  value: { label: "Set a value in one cluster", isFor: ({ placed }) => placed.length > 0, open: ownValueForm },
  scale: { label: "Scale", isFor: ({ manifest }) => manifest.spec?.replicas !== undefined, open: scaleForm },
  restart: {
    label: "Restart",
    isFor: ({ manifest }) => /^(Deployment|StatefulSet|DaemonSet)$/.test(manifest.kind),
    open: restart,
  },
  pause: { label: "Pause", open: appPauseForm },
  move: { label: "Move", open: moveForm },
  export: { label: "Export", isFor: ({ template }) => template.namespace !== "", open: exportForm },
  repair: {
    label: "Repair",
    isFor: ({ trace }) => trace.clusters.some(({ overrides }) => overrides.length > 0),
    open: repair,
  },
  schedule: {
    label: "Release scheduling",
    isFor: ({ isSchedulingSuspended }) => isSchedulingSuspended,
    open: schedule,
  },
  release: { label: "Release", open: release },
  delete: { label: "Delete", open: deleteForm },
};

/** @param {import("../../routes.js").Visit} visit */
export function appView({ query, signal }) {
  const { type = "", namespace = "", name = "" } = query;
  const template = { type, namespace, name };
  // The form is outside what refreshes, so that typing is never lost.
  const [buttons, panel] = [h("div", { class: "row actions", role: "group", "aria-label": "Actions" }), h("div")];
  /** @type {Subject | undefined} */
  let subject;
  const history = historyCard(() => subject?.trace.template, signal);

  async function read() {
    const [manifest, trace, { answer }] = await Promise.all([
      getTemplate(template, signal),
      traceResource(template, signal),
      optional(listSuspendedScheduling(namespace, signal)),
    ]);
    const isSchedulingSuspended = Boolean(
      answer?.items.some(({ workload }) => formatRef(workload) === formatRef(trace.template)),
    );
    return { manifest, trace, isSchedulingSuspended, holds: await readHolds(template, trace, signal) };
  }

  /** @param {Awaited<ReturnType<typeof read>>} answer */
  function draw({ holds, ...state }) {
    const isFirst = !subject;
    subject = { ...state, template, placed: placedIn(state.trace), onChanged, signal };
    for (const [id, control] of controls) control.hidden = ACTIONS[id].isFor?.(subject) === false;
    ownValues.show(subject.placed);
    if (isFirst) {
      fill(buttons, [...controls.values()]);
      history.refresh();
    }
    if (isFirst && controls.has(query.action ?? "")) openAction(query.action ?? "");
    return placementCard(state.trace, holds);
  }

  function onChanged() {
    openAction("");
    for (const part of [placement, ownValues, history]) part.refresh();
  }

  /** @param {string} id Empty to close the form. */
  function openAction(id) {
    const content = subject && ACTIONS[id]?.open(subject);
    remember({ action: content ? id : undefined });
    function discard() {
      if (subject) discardDraft(subject, id);
      openAction("");
    }
    for (const [other, control] of controls) control.ariaPressed = content && other === id ? "true" : null;
    fill(
      panel,
      content ? card({ title: ACTIONS[id].label, aside: button("Discard", discard, "quiet") }, content) : undefined,
    );
  }

  const controls = new Map(
    Object.entries(ACTIONS).map(([id, { label }]) => [id, button(`${label}…`, () => openAction(id))]),
  );
  const ownValues = ownValuesCard(template, signal);
  const placement = loader({ read, draw, signal, everyMs: 5000 });
  const raw = (/** @type {string} */ tab, /** @type {string} */ label) =>
    h("a", { href: href("object", { ...template, cluster: CONTROL_PLANE, tab }) }, label);
  return page(
    {
      title: name || "No app named",
      back: { label: "Apps", href: lastHref("apps") ?? href("apps") },
      lead: row(
        chips([type.split(".")[0], ...(namespace ? [`namespace ${namespace}`] : [])]),
        raw("trace", "Trace"),
        raw("yaml", "YAML"),
      ),
    },
    buttons,
    panel,
    placement.element,
    ownValues.element,
    history.element,
  );
}
