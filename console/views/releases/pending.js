/** @import {PendingChange} from "../../api/types.js" */
import { differenceTable } from "../../ui/differences.js";
import { h } from "../../ui/dom.js";
import { countOf, formatRef, groupBy } from "../../ui/format.js";
import { disclosure, row } from "../../ui/layout.js";
import { emptyState, notice } from "../../ui/notices.js";
import { ownSentence } from "../../ui/own-words.js";
import { longList, table } from "../../ui/table.js";
import { chips, muted, objectName, stateBadge } from "../../ui/values.js";

/**
 * What resuming would change. Clusters that would get the same change are shown together, so that one that differs stands out.
 * @param {PendingChange[]} held
 */
export function pendingChanges(held) {
  const current = held.filter((it) => it.state === "current");
  const alike = groupBy(
    held.filter((it) => it.state !== "current"),
    (it) => JSON.stringify([formatRef(it.object), it.state, it.message, it.differences, it.driftedBy]),
  );
  /** @param {[string, PendingChange[]]} entry */
  const change = ([, group]) => {
    const { object, state, message, differences, driftedBy } = group[0];
    return [
      row(stateBadge(state), h("b", {}, objectName(object)), chips(group.map((it) => it.cluster))),
      differenceTable(differences, ["In the member now", "After resuming"]) ?? muted(ownSentence(message)),
      driftedBy.length > 0 && notice("warn", `Resuming undoes what ${driftedBy.join(", ")} changed in the member`),
    ];
  };
  return [
    alike.length > 0
      ? longList("Pending changes", alike, change)
      : emptyState("Nothing is pending", "Resuming would change nothing in the members."),
    current.length > 0 &&
      disclosure(
        `${countOf(current.length, "held object")} with no change`,
        table("Unchanged objects", current, [
          ["Object", (it) => objectName(it.object)],
          ["Cluster", (it) => it.cluster],
        ]),
      ),
  ];
}
