// Cordons and taints.

/** @import {Cluster, Taint, TaintResult} from "../../api/types.js" */
import { actOnCluster, removeRescueTolerations } from "../../api/writes.js";
import { effectList } from "../../ui/effects.js";
import { countOf, formatTaint } from "../../ui/format.js";
import { button, field, fields, form, select, submitButton, textInput } from "../../ui/forms.js";
import { card, part, row } from "../../ui/layout.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { badge, chips, muted, objectName, relativeTime } from "../../ui/values.js";
import { taintRadius } from "./blast-radius.js";

/**
 * @param {object} change
 * @param {string} change.title
 * @param {string} change.action
 * @param {string} change.done What to say afterwards.
 * @param {import("../../api/writes.js").Send} change.send
 * @param {string} [change.evictsFrom] The cluster, if the change can evict.
 * @param {import("../../ui/dom.js").Child} [change.standing] What to show if the cluster has the taint already.
 * @param {() => void} onDone
 * @param {AbortSignal} signal
 */
function reviewTaints({ title, action, done, send, evictsFrom, standing }, onDone, signal) {
  /** @param {TaintResult} result */
  function outcome({ partial, forecasts }) {
    const evicted = forecasts.filter(({ verdict }) => verdict !== "tolerated").length;
    if (partial) return `${done}, but some evictions that are due have not begun.`;
    return evicted > 0 ? `${done}. It evicts ${countOf(evicted, "object")}.` : `${done}.`;
  }
  review({
    title,
    action,
    send,
    isDangerous: Boolean(evictsFrom),
    typedName: standing ? undefined : evictsFrom,
    draw: ({ taints, forecasts }, impact) =>
      standing ?? [
        evictsFrom ? taintRadius(forecasts) : impact.length > 0 && effectList(impact),
        part("Its taints afterwards", taints.length > 0 ? chips(taints.map(formatTaint)) : muted("None")),
      ],
    isPointless: () => standing !== undefined,
    outcome,
    onDone,
    signal,
  });
}

/**
 * @param {Cluster} cluster
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function cordonButton({ name, cordoned }, onChanged, signal) {
  const action = cordoned ? "Uncordon" : "Cordon";
  const done = cordoned ? `${name} takes new workloads again` : `${name} is cordoned, and takes no new workloads`;
  const send = actOnCluster(name, cordoned ? "uncordon" : "cordon");
  return button(`${action}…`, () =>
    reviewTaints({ title: `${action} ${name}`, action, done, send }, onChanged, signal),
  );
}

/**
 * @param {Cluster} cluster
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function taintTable({ name, taints }, onChanged, signal) {
  if (taints.length === 0) return muted("It has no taints.");
  /** @param {Taint} taint */
  function remove({ key, effect }) {
    const send = actOnCluster(name, "taints", { remove: [{ key, effect }] });
    reviewTaints(
      { title: `Remove ${key} from ${name}`, action: "Remove taint", done: `${name} no longer has ${key}`, send },
      onChanged,
      signal,
    );
  }
  return table("Taints", taints, [
    ["Taint", (it) => it.key],
    ["Value", (it) => it.value || muted("–")],
    ["Effect", (it) => badge(it.effect, it.effect === "NoExecute" ? "bad" : "warn")],
    ["Added", (it) => relativeTime(it.addedAt), "nowrap"],
    ["Action", (it) => button("Remove…", () => remove(it), "small", `Remove ${formatTaint(it)}`), "number"],
  ]);
}

/** @param {Taint} [taint] */
export function taintFields(taint) {
  const key = textInput({ value: taint?.key, required: true, placeholder: "e.g. example.com/drain" });
  const value = textInput({ value: taint?.value, placeholder: "None" });
  const effect = select(
    [
      ["NoSchedule", "NoSchedule: keep new work off"],
      ["NoExecute", "NoExecute: evict"],
    ],
    taint?.effect,
  );
  return {
    element: [field("Key", key), field("Value", value), field("Effect", effect)],
    /** @returns {Taint} */
    value: () => ({ key: key.value.trim(), value: value.value.trim(), effect: effect.value }),
  };
}

/**
 * @param {string} name
 * @param {() => Cluster | undefined} latest
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function taintForm(name, latest, onChanged, signal) {
  const inputs = taintFields();

  function plan() {
    const taint = inputs.value();
    const { taints = [], evictions = [] } = latest() ?? {};
    const underWay =
      evictions.length > 0
        ? ["These evictions are under way:", evictions.map(({ object }) => objectName(object))]
        : "No eviction is under way.";
    const change = {
      title: `Taint ${name} with ${formatTaint(taint)}`,
      action: "Add taint",
      done: `${name} has ${formatTaint(taint)}`,
      send: actOnCluster(name, "taints", { add: [taint] }),
      evictsFrom: taint.effect === "NoExecute" ? name : undefined,
      standing: taints.map(formatTaint).includes(formatTaint(taint))
        ? notice("info", "Already set", underWay)
        : undefined,
    };
    reviewTaints(change, onChanged, signal);
  }

  function dropTolerations() {
    review({
      title: `Take back the tolerations that rescues from ${name} added`,
      action: "Take back",
      isDangerous: true,
      send: removeRescueTolerations(name),
      draw: (
        /** @type {Pick<TaintResult, "forecasts"> & {policies: import("../../api/types.js").ObjectRef[]}} */ {
          policies,
          forecasts,
        },
      ) => [
        part("Policies that lose one", policies.length > 0 ? policies.map(objectName) : muted("None")),
        forecasts.length > 0 && taintRadius(forecasts),
      ],
      isPointless: ({ policies }) => policies.length === 0,
      outcome: () => "The tolerations are gone.",
      onDone: onChanged,
      signal,
    });
  }

  return card(
    "Add a taint",
    form(
      plan,
      fields(inputs.element),
      row(submitButton("Preview taint"), button("Take back rescues…", dropTolerations, "quiet")),
    ),
  );
}
