// Shows what a migration, a hand-over or a conversion would make.

/** @import {Manifest, MemberImpact, MigrationPlan, Variant} from "../../api/types.js" */
import { variantList } from "../../ui/differences.js";
import { h } from "../../ui/dom.js";
import { effectList } from "../../ui/effects.js";
import { countOf } from "../../ui/format.js";
import { disclosure, part, tally } from "../../ui/layout.js";
import { emptyState } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { chips, muted, objectName, yamlBlock } from "../../ui/values.js";
import { skippedList } from "../object-tables.js";

/**
 * @param {MigrationPlan} plan
 * @param {MemberImpact[]} impact
 */
export function migrationPlan({ objects, skipped, manifests, extendedPolicies, variants }, impact) {
  if (objects.length === 0) return [emptyState("There is nothing to migrate"), skippedList(skipped)];
  const changes = impact.filter(({ fate, differences }) => fate !== "updated" || differences.length > 0);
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
    keptValues(variants) || (clusters.size > 1 && muted("The objects are the same in each cluster that has them.")),
    changes.length > 0 && effectList(changes, "What changes in the members"),
    extendedPolicies.length > 0 &&
      part(
        "Existing policies that gain clusters",
        extendedPolicies.map((it) => h("p", {}, objectName(it.policy), " gains ", chips(it.clusters))),
      ),
    skippedList(skipped),
    manifestList(manifests),
  ];
}

/** @param {Variant[]} variants */
export const keptValues = (variants) =>
  variants.length > 0 &&
  part("Where the clusters differ", muted("An override keeps each cluster's own value."), variantList(variants));

/** @param {Manifest[]} manifests */
export const manifestList = (manifests) =>
  disclosure(`${countOf(manifests.length, "manifest")} for the control plane`, yamlBlock("Manifests", manifests));
