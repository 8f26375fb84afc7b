/** @import {PendingChange} from "../../api/types.js" */
import { differenceTable } from "../../ui/differences.js";
import { h } from "../../ui/dom.js";
import { capitalized, countOf, formatRef, groupBy } from "../../ui/format.js";
import { disclosure, row } from "../../ui/layout.js";
import { emptyState, notice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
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
  const changes = alike.map(([, group]) => {
    const { object, state, message, differences, driftedBy } = group[0];
    return h(
      "li",
      { class: "stack tight" },
      row(stateBadge(state), h("b", {}, objectName(object)), chips(group.map((it) => it.cluster))),
      differenceTable(differences, ["In the member now", "After resuming"]) ?? muted(capitalized(message)),
      driftedBy.length > 0 && notice("warn", `Resuming undoes what ${driftedBy.join(", ")} changed in the member`),
    );
  });
  return [
    changes.length > 0
      ? h("ul", { class: "stack", "aria-label": "Pending changes" }, changes)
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
