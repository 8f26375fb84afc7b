// Chooses what the table follows. The choice is the view's address.

import { CONTROL_PLANE, listWatchableTypes } from "../../api/gateway.js";
import { href, parseHash } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { field, select, submitButton, suggestions, textInput } from "../../ui/forms.js";
import { optional } from "../../ui/loader.js";
import { ALL_NAMESPACES, viewer } from "../../viewer.js";
import { listMembers, nameSuggestions } from "../inputs.js";

/** @typedef {{type: string, cluster: string, namespace: string, labels: string}} Selection */

const EVERYWHERE = "*";

/**
 * The API's parameters for a choice of cluster, where none stands for all members.
 * @param {string} cluster
 */
export function scopeQuery(cluster) {
  if (cluster === CONTROL_PLANE) return { operationScope: "karmada" };
  return cluster === EVERYWHERE ? { operationScope: "all" } : { operationScope: "members", clusters: cluster };
}

/**
 * @param {Selection} selection
 * @param {AbortSignal} signal
 */
export function selectionForm(selection, signal) {
  const type = textInput({ name: "type", value: selection.type, required: true });
  const namespace = textInput({ name: "namespace", value: selection.namespace, placeholder: "All" });
  const labels = textInput({ name: "labels", value: selection.labels, placeholder: "e.g. app=web,tier!=db" });
  const scopes = new Map([
    ["", "All members"],
    [CONTROL_PLANE, "Control plane"],
    [EVERYWHERE, "Members and control plane"],
  ]);
  if (!scopes.has(selection.cluster)) scopes.set(selection.cluster, selection.cluster);
  const cluster = select([...scopes], selection.cluster, { name: "cluster", onchange: apply });

  const members = optional(listMembers(selection.namespace, signal)).then(({ answer = [] }) => answer);
  members.then((all) => cluster.append(...all.filter((it) => !scopes.has(it.name)).map((it) => new Option(it.name))));

  async function typeNames() {
    const isMany = cluster.value === "" || cluster.value === EVERYWHERE;
    const source = isMany ? (await members).find((it) => it.ready)?.name : cluster.value;
    const { items } = await listWatchableTypes(source ?? CONTROL_PLANE, signal);
    const isBuiltIn = (/** @type {string} */ apiVersion) => !apiVersion.includes(".");
    return items.map(({ name, apiVersion }) => (isBuiltIn(apiVersion) ? name : `${name}.${apiVersion.split("/")[0]}`));
  }

  /** @param {Event} event */
  function apply(event) {
    event.preventDefault();
    const chosen = {
      type: type.value.trim(),
      cluster: cluster.value,
      namespace: namespace.value.trim() || (viewer.namespace && ALL_NAMESPACES),
      labels: labels.value.trim(),
    };
    const { query } = parseHash(location.hash);
    // Another type has other columns, and other names.
    location.hash = href("resources", chosen.type === selection.type ? { ...query, ...chosen } : chosen);
  }

  return h(
    "form",
    { class: "toolbar", onsubmit: apply, "aria-label": "What to show" },
    field("Type", type),
    field("Clusters", cluster),
    field("Namespace", namespace),
    field("Labels", labels),
    submitButton("Show", ""),
    suggestions(type, typeNames),
    viewer.seesAllNamespaces &&
      nameSuggestions(namespace, () => ({ type: "namespaces", ...scopeQuery(cluster.value) }), signal),
  );
}
