// Shows what a migration, a hand-over or a conversion would make.

/** @import {Manifest, MigrationPlan} from "../../api/types.js" */
import { differenceTable } from "../../ui/differences.js";
import { h } from "../../ui/dom.js";
import { countOf, formatRef } from "../../ui/format.js";
import { disclosure, part, tally } from "../../ui/layout.js";
import { emptyState } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { chips, muted, objectName, yamlBlock } from "../../ui/values.js";
import { skippedList } from "../object-tables.js";
import { clusterDifferences } from "./cluster-differences.js";

/** @param {MigrationPlan} plan */
export function migrationPlan({ objects, skipped, manifests, extendedPolicies }) {
  if (objects.length === 0) return [emptyState("There is nothing to migrate"), skippedList(skipped)];
  const clusters = new Set(objects.flatMap((it) => it.clusters));
  return [
    tally([
      { label: "to be managed", value: countOf(objects.length, "object"), tone: "info" },
      { label: "where they keep running", value: countOf(clusters.size, "cluster") },
      { label: "left alone", value: skipped.length },
    ]),
    table("Objects to migrate", objects, [
      ["Object", (it) => objectName(it.object)],
      ["Clusters", (it) => chips(it.clusters)],
      ["Policy", (it) => it.policy],
      ["Needed by", (it) => (it.requiredBy ? `${it.requiredBy.kind} ${it.requiredBy.name}` : muted("–"))],
    ]),
    variants(manifests) ?? (clusters.size > 1 && muted("The objects are the same in each cluster that has them.")),
    extendedPolicies.length > 0 &&
      part(
        "Existing policies that gain clusters",
        extendedPolicies.map((it) => h("p", {}, objectName(it.policy), " gains ", chips(it.clusters))),
      ),
    skippedList(skipped),
    manifestList(manifests),
  ];
}

/**
 * How each cluster differs from the template, if any does.
 * @param {Manifest[]} manifests
 */
export function variants(manifests) {
  const blocks = clusterDifferences(manifests).map(({ object, clusters, differences }) => {
    const place = clusters.join(", ") || "the selected clusters";
    return [
      h("p", {}, h("b", {}, formatRef(object)), ` in ${place}`),
      differenceTable(differences, ["In the template", `Kept in ${place}`]),
    ];
  });
  if (blocks.length === 0) return undefined;
  return part(
    "Where the clusters differ",
    muted("An override keeps each cluster's own value."),
    h("div", { class: "variants stack tight" }, blocks),
  );
}

/** @param {Manifest[]} manifests */
export const manifestList = (manifests) =>
  disclosure(`${countOf(manifests.length, "manifest")} for the control plane`, yamlBlock("Manifests", manifests));
