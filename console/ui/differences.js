import { h } from "./dom.js";
import { toYaml } from "./yaml.js";

/**
 * Fields with their old and new values, side by side.
 * @param {import("../api/types.js").Difference[]} differences
 * @param {[before: string, after: string]} [headings]
 */
export function differenceTable(differences, headings = ["In the member now", "Karmada would write"]) {
  if (differences.length === 0) return undefined;
  /** @type {(value: unknown, tag: "del" | "ins") => HTMLElement} */
  const cell = (value, tag) =>
    h("td", {}, value === undefined ? h("span", { class: "muted" }, "not set") : h(tag, {}, toYaml(value)));
  const rows = differences.map((it) =>
    h("tr", {}, h("th", { scope: "row" }, breakable(it.path)), cell(it.live, "del"), cell(it.proposed, "ins")),
  );
  const head = h(
    "tr",
    {},
    ["Field", ...headings].map((it) => h("th", { scope: "col" }, it)),
  );
  return h("table", { class: "differences" }, h("thead", {}, head), h("tbody", {}, rows));
}

/**
 * Lets a long path wrap between its steps.
 * @param {string} path
 */
const breakable = (path) => path.split(/(?=\/)/).map((step) => [h("wbr"), step]);
