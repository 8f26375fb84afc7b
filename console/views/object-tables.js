// The tables in which plans and jobs list their objects.

/** @import {ObjectResult, SkippedObject} from "../api/types.js" */
import { countOf } from "../ui/format.js";
import { disclosure } from "../ui/layout.js";
import { ownWords } from "../ui/own-words.js";
import { table } from "../ui/table.js";
import { objectLink, objectName, stateBadge } from "../ui/values.js";

/** @param {ObjectResult[]} results */
export const resultTable = (results) =>
  table("Objects", results, [
    ["Object", (it) => objectLink(it.object, it.cluster)],
    ["Cluster", (it) => it.cluster, "nowrap"],
    ["State", (it) => stateBadge(it.state)],
    ["Observed", (it) => ownWords(it.message), "prose"],
  ]);

/** @param {SkippedObject[]} skipped */
export const skippedList = (skipped) =>
  skipped.length > 0 &&
  disclosure(
    `${countOf(skipped.length, "object")} left alone`,
    table("Objects left alone", skipped, [
      ["Object", (it) => objectName(it.object)],
      ["Cluster", (it) => it.cluster, "nowrap"],
      ["Why", (it) => ownWords(it.message), "prose"],
    ]),
  );
