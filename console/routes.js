// The console's addresses. They are in the fragment, so they work under any path prefix and never reach a server.

/** @import {Address} from "./api/gateway.js" */
/** @import {ObjectRef} from "./api/types.js" */
/** @import {Query} from "./api/urls.js" */
import { queryString } from "./api/urls.js";

/**
 * @typedef {object} Visit
 * @property {Record<string, string | undefined>} query
 * @property {AbortSignal} signal Aborted when the user leaves the view.
 */

/**
 * @param {string} view
 * @param {Query} [query]
 */
export function href(view, query = {}) {
  return `#/${view}${queryString(query)}`;
}

/** @param {string} hash */
export function parseHash(hash) {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(hash) ?? [];
  return { view, query: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {string} view
 * @param {Query} [query]
 */
export function go(view, query) {
  location.hash = href(view, query);
}

/**
 * Records a view's state in the address, without drawing it anew or adding to the history.
 * @param {Query} changes
 */
export function remember(changes) {
  const { view, query } = parseHash(location.hash);
  history.replaceState(history.state, "", href(view, { ...query, ...changes }));
}

/** @type {Map<string, string>} */
const departures = new Map();

/** @param {string} hash The address that the user has just left. */
export function noteDeparture(hash) {
  departures.set(parseHash(hash).view, hash);
}

/**
 * A view's address as the user left it, with its search and order.
 * @param {string} view
 */
export const lastHref = (view) => departures.get(view);

/**
 * The type as the API takes it, such as `deployment.v1.apps`.
 * @param {{apiVersion: string, kind: string}} object
 */
export function typeOf({ apiVersion, kind }) {
  return [kind.toLowerCase(), ...(apiVersion.includes("/") ? apiVersion.split("/").reverse() : [])].join(".");
}

/**
 * @param {ObjectRef} object
 * @param {string} cluster
 * @returns {Address}
 */
export function addressOf(object, cluster) {
  return { type: typeOf(object), cluster, namespace: object.namespace, name: object.name };
}

/**
 * @param {ObjectRef} object
 * @returns {import("./api/types.js").WorkloadName}
 */
export const templateOf = (object) => ({ type: typeOf(object), namespace: object.namespace, name: object.name });

/**
 * @param {ObjectRef} object
 * @param {string} [action] The form to open there.
 */
export const appHref = (object, action) => href("app", { ...templateOf(object), action });
