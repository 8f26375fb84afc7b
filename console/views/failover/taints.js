// Cordons and taints.

/** @import {Cluster, Guard, Taint, TaintResult} from "../../api/types.js" */
import { setCordon, taintCluster } from "../../api/gateway.js";
import { formatTaint } from "../../ui/format.js";
import { button, field, fields, form, select, submitButton, textInput } from "../../ui/forms.js";
import { card, part, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { badge, chips, muted, relativeTime } from "../../ui/values.js";
import { taintRadius } from "./blast-radius.js";

/**
 * @param {object} change
 * @param {string} change.title
 * @param {string} change.action
 * @param {(guard: Guard) => Promise<TaintResult>} change.write
 * @param {string} [change.evictsFrom] The cluster, if the change can evict.
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
function reviewTaints({ title, action, write, evictsFrom }, onChanged, signal) {
  review({
    title,
    action,
    isDangerous: Boolean(evictsFrom),
    typedName: evictsFrom,
    dryRun: (accept) => write({ accept, dryRun: true }),
    draw: ({ taints, forecasts }) => [
      evictsFrom && taintRadius(forecasts),
      part("Its taints afterwards", taints.length > 0 ? chips(taints.map(formatTaint)) : muted("None")),
    ],
    essence: ({ forecasts }) => forecasts.map((it) => [it.object, it.verdict, it.evictedAfter === "0s"]),
    send: (accept) => write({ accept }),
    outcome: ({ partial }) =>
      partial ? "The taint is set, but some evictions that are due have not begun." : "The taints have been changed.",
    onDone: onChanged,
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
  /** @param {Guard} guard */
  const write = ({ dryRun = false }) => setCordon(name, cordoned ? "uncordon" : "cordon", dryRun);
  return button(`${action}…`, () => reviewTaints({ title: `${action} ${name}`, action, write }, onChanged, signal));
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
    const write = (/** @type {Guard} */ guard) => taintCluster(name, { remove: [{ key, effect }], ...guard });
    reviewTaints({ title: `Remove ${key} from ${name}`, action: "Remove taint", write }, onChanged, signal);
  }
  return table("Taints", taints, [
    ["Taint", (it) => it.key],
    ["Value", (it) => it.value || muted("–")],
    ["Effect", (it) => badge(it.effect, it.effect === "NoExecute" ? "bad" : "warn")],
    ["Added", (it) => relativeTime(it.addedAt), "nowrap"],
    ["Action", (it) => button("Remove…", () => remove(it), "small", `Remove ${formatTaint(it)}`), "number"],
  ]);
}

/**
 * @param {string} name
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function taintForm(name, onChanged, signal) {
  const [key, value] = [
    textInput({ required: true, placeholder: "e.g. example.com/drain" }),
    textInput({ placeholder: "None" }),
  ];
  const effect = select(
    [
      ["NoSchedule", "NoSchedule: keep new workloads off"],
      ["NoExecute", "NoExecute: evict what does not tolerate it"],
    ],
    "NoSchedule",
  );
  function plan() {
    const taint = { key: key.value.trim(), value: value.value.trim(), effect: effect.value };
    const evictsFrom = taint.effect === "NoExecute" ? name : undefined;
    const write = (/** @type {Guard} */ guard) => taintCluster(name, { add: [taint], ...guard });
    reviewTaints(
      { title: `Taint ${name} with ${formatTaint(taint)}`, action: "Add taint", write, evictsFrom },
      onChanged,
      signal,
    );
  }
  return card(
    "Add a taint",
    form(
      plan,
      fields(field("Key", key), field("Value", value)),
      field("Effect", effect),
      row(submitButton("Preview taint")),
    ),
  );
}
