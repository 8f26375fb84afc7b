// What each cluster gets in place of the shared values.

/** @import {Variant, WorkloadName} from "../../api/types.js" */
import { getInCluster } from "../../api/gateway.js";
import { variantList } from "../../ui/differences.js";
import { groupBy } from "../../ui/format.js";
import { card } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { warningNotice } from "../../ui/notices.js";
import { muted } from "../../ui/values.js";

/**
 * @param {WorkloadName} template
 * @param {string[]} clusters
 * @param {AbortSignal} signal
 * @returns {Promise<{variants: Variant[], warnings: string[]}>}
 */
export async function readOwnValues(template, clusters, signal) {
  const outcomes = await Promise.all(clusters.map((cluster) => optional(getInCluster(template, cluster, signal))));
  const differing = outcomes.flatMap(({ answer }) => (answer?.ownValues.length ? [answer] : []));
  // Hidden values read alike, so a Secret's clusters stay apart.
  const alike = groupBy(differing, ({ cluster, object, ownValues }) =>
    object.kind === "Secret" ? cluster : JSON.stringify(ownValues),
  );
  const variants = alike.map(([, group]) => {
    const { apiVersion, kind } = group[0].object;
    return {
      object: { apiVersion, kind, namespace: template.namespace, name: template.name },
      clusters: group.map(({ cluster }) => cluster),
      commonIn: [],
      absent: false,
      fields: group[0].ownValues.map(({ path, shared, own }) => ({ path, common: shared, value: own })),
    };
  });
  const warnings = outcomes.flatMap(({ answer, problem }, index) => {
    const cause = problem?.detail ?? answer?.message;
    return cause ? [`In ${clusters[index]}: ${cause}`] : [];
  });
  return { variants, warnings };
}

/** @param {Awaited<ReturnType<typeof readOwnValues>>} values */
export const ownValueList = ({ variants, warnings }) => [
  warningNotice(warnings),
  variants.length > 0 ? variantList(variants) : warnings.length === 0 && muted("Every cluster gets the same values."),
];

/**
 * @param {WorkloadName} template
 * @param {AbortSignal} signal
 */
export function ownValuesCard(template, signal) {
  /** @type {string[]} */
  let shown = [];
  const values = loader({
    read: async () => shown.length > 0 && readOwnValues(template, shown, signal),
    draw: (answer) => answer && card("Each cluster's own values", ownValueList(answer)),
    signal,
    everyMs: 15_000,
  });
  /** @param {string[]} clusters */
  function show(clusters) {
    if (clusters.join() === shown.join()) return;
    shown = clusters;
    values.refresh();
  }
  return { ...values, show };
}
