// Reads the override policies of a plan back into what they mean: how each cluster differs from the template.

/** @import {Difference, Manifest, ObjectRef} from "../../api/types.js" */

/** @typedef {{object: ObjectRef, clusters: string[], differences: Difference[]}} Variant */

/**
 * In each difference, `live` is the template's value and `proposed` is the clusters'.
 * @param {Manifest[]} manifests
 * @returns {Variant[]}
 */
export function clusterDifferences(manifests) {
  /** @type {(kind: string, namespace: string | undefined, name: string) => string} */
  const keyOf = (kind, namespace, name) => `${kind} ${namespace ?? ""} ${name}`;
  const templates = new Map(manifests.map((it) => [keyOf(it.kind, it.metadata.namespace, it.metadata.name), it]));
  const policies = manifests.filter(
    (it) => it.apiVersion.startsWith("policy.karmada.io/") && it.kind.endsWith("OverridePolicy"),
  );
  return policies.flatMap(({ metadata, spec }) => {
    const {
      apiVersion = "",
      kind = "",
      name = "",
      namespace = metadata.namespace ?? "",
    } = spec?.resourceSelectors?.[0] ?? {};
    const template = templates.get(keyOf(kind, namespace, name));
    return (spec?.overrideRules ?? []).map((/** @type {any} */ rule) => ({
      object: { apiVersion, kind, namespace, name },
      clusters: rule.targetCluster?.clusterNames ?? [],
      // Hidden values look alike although they differ.
      differences: differencesOf(rule.overriders ?? {}, template).filter(
        (it) => kind === "Secret" || JSON.stringify(it.live) !== JSON.stringify(it.proposed),
      ),
    }));
  });
}

/**
 * @param {Record<string, any[] | undefined>} overriders
 * @param {Manifest | undefined} template Absent if the control plane has it already.
 * @returns {Difference[]}
 */
function differencesOf(
  { imageOverrider = [], labelsOverrider = [], annotationsOverrider = [], plaintext = [] },
  template,
) {
  /** @type {(path: string, operator: string, value: unknown) => Difference} */
  const change = (path, operator, value) => ({
    path,
    live: template ? valueAt(template, path) : "(as on the control plane)",
    proposed: operator === "remove" ? undefined : value,
  });
  /** @type {(map: string, steps: any[]) => Difference[]} */
  const entries = (map, steps) =>
    steps.flatMap(({ operator, value }) =>
      Object.keys(value).map((key) =>
        change(`/metadata/${map}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`, operator, value[key]),
      ),
    );
  const images = imageOverrider.map(({ predicate, component, operator, value }) => {
    const { path, live, proposed } = change(
      predicate?.path ?? "/spec/template/spec/containers/0/image",
      operator,
      value,
    );
    return {
      path: `${path} (${component.toLowerCase()})`,
      live: template ? imagePart(String(live), component) : live,
      proposed,
    };
  });
  return [
    ...images,
    ...entries("labels", labelsOverrider),
    ...entries("annotations", annotationsOverrider),
    ...plaintext.map(({ path, operator, value }) => change(path, operator, value)),
  ];
}

/**
 * @param {unknown} object
 * @param {string} pointer
 */
function valueAt(object, pointer) {
  const steps = pointer
    .split("/")
    .slice(1)
    .map((it) => it.replaceAll("~1", "/").replaceAll("~0", "~"));
  return steps.reduce(
    (/** @type {any} */ value, step) => (value && Object.hasOwn(value, step) ? value[step] : undefined),
    object,
  );
}

/**
 * @param {string} image
 * @param {string} component `Registry`, `Repository` or `Tag`.
 */
function imagePart(image, component) {
  // The first part names a registry only if it looks like a host.
  const [, Registry, Repository, Tag] = /^(?:([^/]*[.:][^/]*|localhost)\/)?([^:@]*)(?:[:@](.*))?$/.exec(image) ?? [];
  return { Registry, Repository, Tag }[component];
}
