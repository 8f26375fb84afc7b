/** @import {Difference, Variant} from "../api/types.js" */
import { h } from "./dom.js";
import { countOf, formatPath, formatRef } from "./format.js";
import { markLines } from "./line-diff.js";
import { muted } from "./values.js";
import { toYaml } from "./yaml.js";

/**
 * Fields with their old and new values, side by side.
 * @param {Difference[]} differences
 * @param {[before: string, after: string]} [headings]
 */
export function differenceTable(differences, headings = ["In the member now", "Karmada would write"]) {
  if (differences.length === 0) return undefined;
  const rows = differences.map(({ path, live, proposed }) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, breakable(formatPath(path))),
      cell(live, proposed, "del"),
      cell(proposed, live, "ins"),
    ),
  );
  const head = h(
    "tr",
    {},
    ["Field", ...headings].map((heading) => h("th", { scope: "col" }, heading)),
  );
  return h("table", { class: "differences" }, h("thead", {}, head), h("tbody", {}, rows));
}

/**
 * How clusters differ from the template, or from the most common copy.
 * @param {Variant[]} variants
 */
export function variantList(variants) {
  const blocks = variants.map(({ object, clusters, commonIn, absent, fields }) => {
    const place = clusters.join(", ");
    const differences = fields.map(({ path, common, value }) => ({ path, live: common, proposed: value }));
    return [
      h("p", {}, h("b", {}, formatRef(object)), absent ? ` is missing in ${place}` : ` in ${place}`),
      differenceTable(differences, [commonIn.length > 0 ? `In ${commonIn.join(", ")}` : "Shared value", `In ${place}`]),
    ];
  });
  return h("div", { class: "variants stack tight" }, blocks);
}

/**
 * Of a value with several lines, only those that `other` lacks are marked.
 * @param {unknown} value
 * @param {unknown} other
 * @param {"del" | "ins"} tag
 */
function cell(value, other, tag) {
  if (value === undefined) return h("td", {}, muted("not set"));
  const lines = markLines(toYaml(value).split("\n"), other === undefined ? [] : toYaml(other).split("\n"));
  const shown = lines.map((line) =>
    "skipped" in line
      ? h("div", { class: "muted" }, `… ${countOf(line.skipped, "line")} alike`)
      : h(line.differs ? tag : "div", {}, line.text),
  );
  return h("td", {}, shown);
}

/**
 * Lets a long path wrap between its steps.
 * @param {string} path
 */
const breakable = (path) => path.split(/(?=[.[])/).map((step) => [h("wbr"), step]);
