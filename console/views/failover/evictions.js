/** @import {Cluster, Eviction} from "../../api/types.js" */
import { actOnCluster } from "../../api/writes.js";
import { templateOf } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { countOf, formatRef, formatSpan } from "../../ui/format.js";
import { button } from "../../ui/forms.js";
import { card, part } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { badge, chips, muted, objectName } from "../../ui/values.js";

/** Karmada's default. The API does not tell if its controller manager was given another. */
const GRACE_MS = 600_000;

/** @param {Eviction} eviction */
const isGone = ({ purgeMode }) => purgeMode === "Directly";

/** @param {Eviction} eviction */
function fate(eviction) {
  const { preserved, purgeMode } = eviction;
  if (isGone(eviction))
    return `${preserved ? "Left unmanaged" : "Gone"} already. It returns once the taint is off and Karmada places it here again.`;
  if (purgeMode === "Never") return "It stays until someone ends the eviction.";
  return `${preserved ? "Left unmanaged" : "Deleted"} once its replacements are healthy, or its time is up.`;
}

/** @param {Eviction} eviction */
function timeLeft(eviction) {
  if (isGone(eviction) || eviction.purgeMode === "Never" || !eviction.startedAt) return muted("–");
  const left = Date.parse(eviction.startedAt) + GRACE_MS - Date.now();
  return h("span", { title: "By Karmada's default of 10 minutes" }, left > 0 ? `At most ${formatSpan(left)}` : "Due");
}

/**
 * The evictions in flight from a cluster, and their rescue.
 * @param {Cluster} cluster
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function evictionCard({ name, evictions }, onChanged, signal) {
  /** @param {Eviction} [only] */
  function rescue(only) {
    const request = only ? { workloads: [templateOf(only.object)] } : { all: true };
    review({
      title: `Keep ${only ? formatRef(only.object) : "everything"} in ${name}`,
      action: "Rescue",
      send: actOnCluster(name, "rescue", request),
      draw: (/** @type {import("../../api/types.js").RescueResult} */ { rescued }) =>
        part("Evictions to cancel", rescued.length > 0 ? rescued.map((it) => objectName(it.object)) : muted("None")),

      isPointless: ({ rescued }) => rescued.length === 0,

      outcome: ({ rescued, partial }) =>
        `Cancelled ${countOf(rescued.length, "eviction")}.${partial ? " Others could not be cancelled." : ""}`,
      onDone: onChanged,
      signal,
    });
  }
  return card(
    { title: "Evictions in flight", aside: !evictions.every(isGone) && button("Rescue all…", () => rescue()) },
    muted("Removing a taint does not stop these. A rescue does, while their pods still run."),
    table("Evictions", evictions, [
      ["Object", (it) => objectName(it.object)],
      ["Reason", (it) => it.reason],
      ["Now placed in", (it) => (it.placedIn.length > 0 ? chips(it.placedIn) : badge("Nowhere", "bad"))],
      ["Here", fate, "prose"],
      ["Time left", timeLeft, "nowrap"],
      [
        "Action",
        (it) => !isGone(it) && button("Rescue…", () => rescue(it), "small", `Rescue ${formatRef(it.object)}`),
        "number",
      ],
    ]),
  );
}
