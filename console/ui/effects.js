// What a write does to each object in each member.

/** @import {MemberImpact} from "../api/types.js" */
import { differenceTable } from "./differences.js";
import { h } from "./dom.js";
import { capitalized, groupBy } from "./format.js";
import { part, row } from "./layout.js";
import { ownSentence } from "./own-words.js";
import { longList } from "./table.js";
import { badge, chips, muted, objectName, toneOf } from "./values.js";

const WORST_FIRST = ["deleted", "blocked", "released", "created", "updated"];

/**
 * Members with the same effect are shown together, so that one that differs stands out.
 * @param {MemberImpact[]} impact
 * @param {string} [title]
 */
export function effectList(impact, title = "Effect on each member") {
  if (impact.length === 0) return part(title, muted("Nothing changes in any member."));
  const sorted = impact.toSorted((a, b) => WORST_FIRST.indexOf(a.fate) - WORST_FIRST.indexOf(b.fate));
  const alike = groupBy(sorted, (effect) => JSON.stringify({ ...effect, cluster: "" }));
  return part(
    title,
    longList("Effects", alike, ([, group]) => effectItem(group)),
  );
}

/** @param {MemberImpact[]} group */
function effectItem(group) {
  const { object, fate, managed, differences, restartsPods, paused, certain, message } = group[0];
  const isWrite = fate === "created" || fate === "updated";
  // What a pause holds is compared with the version that waits, which the member may never have had.
  const isHeld = paused && isWrite;
  return [
    row(
      fate === "updated" && !managed
        ? badge("Taken over", "info")
        : badge(
            fate === "released" ? "Left unmanaged" : capitalized(fate),
            isWrite ? "info" : fate === "released" ? "warn" : toneOf(fate),
          ),
      h("b", {}, objectName(object)),
      chips(group.map((effect) => effect.cluster)),
      restartsPods && !isHeld && badge("Restarts pods", "warn"),
      isHeld && badge("Held by a pause", "warn"),
      !certain && badge("Uncertain", "plain", "It depends on capacity, a race, or something that could not be read"),
    ),
    message && muted(ownSentence(message)),
    differenceTable(differences, isHeld ? ["Waiting for the resume now", "Waiting afterwards"] : ["Now", "Afterwards"]),
  ];
}
