// Who is looking: how much of the fleet they may see, and the namespace that they work in.

import { mayList } from "./api/gateway.js";

export const viewer = {
  user: "",
  /** Empty for all namespaces. */
  namespace: "",
  seesAllNamespaces: true,
  seesClusters: true,
  seesAudit: true,
};

/** Tells of a change of `viewer.namespace`. */
export const namespaceChanges = new EventTarget();

const storageKey = () => `karmada-gateway.namespace.${viewer.user}`;

/** @param {import("./api/types.js").Identity} identity */
export async function meetViewer({ user }) {
  // Where the answer is unknown, the view is offered, and tells what stands in its way.
  const ask = (/** @type {string} */ group, /** @type {string} */ resource) =>
    mayList(group, resource).catch(() => true);
  const [seesAllNamespaces, seesClusters, seesAudit] = await Promise.all([
    ask("work.karmada.io", "resourcebindings"),
    ask("cluster.karmada.io", "clusters"),
    ask("gateway.karmada.io", "audit"),
  ]);
  Object.assign(viewer, { user, seesAllNamespaces, seesClusters, seesAudit });
  viewer.namespace = localStorage.getItem(storageKey()) ?? "";
}

/** @param {string} namespace */
export function chooseNamespace(namespace) {
  viewer.namespace = namespace;
  if (namespace) localStorage.setItem(storageKey(), namespace);
  else localStorage.removeItem(storageKey());
  namespaceChanges.dispatchEvent(new Event("change"));
}

/** In an address, it stands for all namespaces, whichever one is chosen. */
export const ALL_NAMESPACES = "*";

/**
 * The namespace that a view keeps to: its address's, or else the chosen one.
 * @param {import("./routes.js").Visit["query"]} query
 */
export const namespaceIn = ({ namespace = viewer.namespace }) => (namespace === ALL_NAMESPACES ? "" : namespace);
