// What a taint or an unjoin would do to each object, the worst first.

/** @import {Forecast, MemberImpact} from "../../api/types.js" */
import { part, tally } from "../../ui/layout.js";
import { ownSentence } from "../../ui/own-words.js";
import { table } from "../../ui/table.js";
import { muted, objectName, stateBadge, toneOf } from "../../ui/values.js";

const VERDICTS = new Map([
  ["stranded", "deleted, with nowhere to go"],
  ["paused", "evicted in spite of a pause"],
  ["orphaned", "left running unmanaged"],
  ["moves", "moved elsewhere"],
  ["tolerated", "staying"],
]);

/** @param {Forecast[]} forecasts */
export function taintRadius(forecasts) {
  const order = [...VERDICTS.keys()];
  const sorted = forecasts.toSorted((a, b) => order.indexOf(a.verdict) - order.indexOf(b.verdict));
  return part(
    "Blast radius",
    tally(
      [...VERDICTS].map(([verdict, label]) => ({
        label,
        value: forecasts.filter((it) => it.verdict === verdict).length,
        tone: toneOf(verdict),
      })),
    ),
    sorted.length > 0 &&
      table("Forecasts", sorted, [
        ["Object", (it) => objectName(it.object)],
        ["In", (it) => it.cluster],
        ["Verdict", (it) => stateBadge(it.verdict)],
        ["What happens", (it) => ownSentence(it.message), "prose"],
        [
          "Evicted",
          ({ evictedAfter }) =>
            evictedAfter ? (evictedAfter === "0s" ? "At once" : `After ${evictedAfter}`) : muted("–"),
          "nowrap",
        ],
      ]),
  );
}

/** @param {MemberImpact[]} impact */
export function unjoinRadius(impact) {
  const deleted = impact.filter((it) => it.fate === "deleted");
  const released = impact.filter((it) => it.fate === "released");
  return part(
    "Blast radius",
    tally([
      { label: "deleted in all", value: deleted.length, tone: "bad" },
      { label: "deleted, though not Karmada's", value: deleted.filter((it) => !it.managed).length, tone: "bad" },
      { label: "left running unmanaged", value: released.length, tone: "info" },
    ]),
    impact.length > 0 && impactTable(impact),
  );
}

/** @param {MemberImpact[]} impact */
export function impactTable(impact) {
  const sorted = impact.toSorted((a, b) => Number(b.fate === "deleted") - Number(a.fate === "deleted"));
  return table("Impact", sorted, [
    ["Object", (it) => objectName(it.object)],
    ["Fate", (it) => stateBadge(it.fate)],
    ["Managed by Karmada", (it) => (it.managed ? "Yes" : "No")],
  ]);
}
