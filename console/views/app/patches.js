// The patches and manifests that an app's forms send.

/** @import {Manifest} from "../../api/types.js" */
import { toYaml } from "../../ui/yaml.js";

/** @param {Manifest} manifest */
const podPath = ({ kind }) =>
  kind === "Pod"
    ? ["spec"]
    : kind === "CronJob"
      ? ["spec", "jobTemplate", "spec", "template", "spec"]
      : ["spec", "template", "spec"];

/**
 * The containers that a patch can address by name. A custom resource has none, as a patch replaces its lists whole.
 * @param {Manifest} manifest
 * @returns {string[]}
 */
export function containerNames(manifest) {
  if (!/^(v1|apps\/v1|batch\/v1)$/.test(manifest.apiVersion)) return [];
  const pod = podPath(manifest).reduce((/** @type {any} */ value, key) => value?.[key], manifest);
  return pod?.containers?.map((/** @type {{name: string}} */ container) => container.name) ?? [];
}

/**
 * @param {Manifest} manifest
 * @param {{name: string, image?: string, env?: object[]}} container
 */
export const containerPatch = (manifest, container) =>
  JSON.stringify(
    podPath(manifest).reduceRight((/** @type {object} */ inner, key) => ({ [key]: inner }), {
      containers: [container],
    }),
  );

/** @param {string} text */
export function replicasPatch(text) {
  if (!/^\d{1,9}$/.test(text.trim())) throw new Error("The number of replicas must be a whole number, such as 3.");
  return JSON.stringify({ spec: { replicas: Number(text) } });
}

/**
 * A template as YAML, without what its API server keeps for it. Karmada writes a status all the time, so the resource version goes too.
 * @param {Manifest} manifest
 */
export function editable(manifest) {
  /** @type {(object: object, keys: string[]) => object} */
  const without = (object, keys) => Object.fromEntries(Object.entries(object).filter(([key]) => !keys.includes(key)));
  const metadata = without(manifest.metadata, ["managedFields", "resourceVersion", "generation", "creationTimestamp"]);
  return toYaml({ ...without(manifest, ["status"]), metadata });
}

const LAST_APPLIED = /^( {4}kubectl\.kubernetes\.io\/last-applied-configuration:) .*(?:\n {6}.*)*/m;
const KEPT = "(hidden here, and kept as it is)";

/**
 * Hides kubectl's record of the manifest, in which a search for a field would land first.
 * @param {string} yaml
 */
export const withRecordHidden = (yaml) => yaml.replace(LAST_APPLIED, `$1 ${KEPT}`);

/**
 * @param {string} edited
 * @param {string} original
 */
export const withRecordOf = (edited, original) =>
  edited.replace(LAST_APPLIED, (entry) => (entry.endsWith(KEPT) ? (LAST_APPLIED.exec(original)?.[0] ?? entry) : entry));
