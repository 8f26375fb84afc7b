/** @import {Cluster, Eviction} from "../../api/types.js" */
import { rescueWorkloads } from "../../api/gateway.js";
import { typeOf } from "../../routes.js";
import { countOf, formatRef } from "../../ui/format.js";
import { button } from "../../ui/forms.js";
import { card, part } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { badge, chips, muted, objectName, relativeTime } from "../../ui/values.js";

/**
 * The evictions in flight from a cluster, and their rescue.
 * @param {Cluster} cluster
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function evictionCard({ name, evictions }, onChanged, signal) {
  /** @param {Eviction} [only] */
  function rescue(only) {
    const request = only
      ? { workloads: [{ type: typeOf(only.object), namespace: only.object.namespace, name: only.object.name }] }
      : { all: true };
    review({
      title: `Keep ${only ? formatRef(only.object) : "everything"} in ${name}`,
      action: "Rescue",
      dryRun: (accept) => rescueWorkloads(name, { ...request, accept, dryRun: true }),
      draw: ({ rescued }) =>
        part("Evictions to cancel", rescued.length > 0 ? rescued.map((it) => objectName(it.object)) : muted("None")),
      essence: ({ rescued }) => rescued.map((it) => it.object),
      isPointless: ({ rescued }) => rescued.length === 0,
      send: (accept) => rescueWorkloads(name, { ...request, accept }),
      outcome: ({ rescued, partial }) =>
        `Cancelled ${countOf(rescued.length, "eviction")}.${partial ? " Others could not be cancelled." : ""}`,
      onDone: onChanged,
      signal,
    });
  }
  return card(
    { title: "Evictions in flight", aside: button("Rescue all…", () => rescue()) },
    muted("Removing a taint does not stop these. A rescue does, while their pods still run."),
    table("Evictions", evictions, [
      ["Object", (it) => objectName(it.object)],
      ["Reason", (it) => it.reason],
      ["Now placed in", (it) => (it.placedIn.length > 0 ? chips(it.placedIn) : badge("Nowhere", "bad"))],
      ["Here it will be", (it) => (it.preserved ? "Left unmanaged" : "Deleted")],
      ["Began", (it) => relativeTime(it.startedAt), "nowrap"],
      ["Action", (it) => button("Rescue…", () => rescue(it), "small", `Rescue ${formatRef(it.object)}`), "number"],
    ]),
  );
}
