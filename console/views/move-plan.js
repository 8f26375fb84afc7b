// The placement before and after a move, a drain or their undoing.

/** @import {MemberImpact, MovePlan, PlannedMove} from "../api/types.js" */
import { h } from "../ui/dom.js";
import { effectList } from "../ui/effects.js";
import { disclosure, part, row } from "../ui/layout.js";
import { emptyState } from "../ui/notices.js";
import { longList, table } from "../ui/table.js";
import { badge, bar, muted, objectName } from "../ui/values.js";
import { skippedList } from "./object-tables.js";

/**
 * @param {MovePlan} plan
 * @param {MemberImpact[]} impact
 */
export const movePlan = ({ moves, skipped }, impact) => [
  moves.length > 0
    ? part("Placement before and after", longList("Moves", moves, placement))
    : emptyState("Nothing would move"),
  skippedList(skipped),
  impact.length > 0 && disclosure("Every object that comes or goes", effectList(impact)),
];

/** @param {PlannedMove} move */
function placement({ object, clusters, companions, stopsFirst }) {
  const most = Math.max(1, ...clusters.flatMap(({ before = 0, after = 0 }) => [before, after]));
  /** @type {(label: string, count: number | undefined, isCertain?: boolean) => import("../ui/dom.js").Child} */
  function share(label, count, isCertain = true) {
    if (count === undefined) return muted("Not there");
    const text = isCertain ? String(count) : `up to ${count}`;
    return h("div", { class: "share" }, text, bar({ label, fraction: count / most, text }));
  }
  return [
    row(h("b", {}, objectName(object)), stopsFirst && badge("Stops first", "warn")),
    table(`Replicas of ${object.name}`, clusters, [
      ["Cluster", (copy) => copy.cluster],
      ["Before", (copy) => share("Before", copy.before)],
      ["After", (copy) => share("After", copy.after, copy.certain)],
    ]),
    companions.length > 0 && muted(`With ${companions.map(({ kind, name }) => `${kind} ${name}`).join(", ")}`),
  ];
}
