// Holds the tab's credentials, and gets new ones when the gateway refuses them.

/** @import {Problem} from "../api/types.js" */
/** @import {Credentials} from "./oidc.js" */

/** @typedef {(problem: Problem) => Promise<Credentials>} Renewer */

const KEY = "karmada-gateway.session";

/** @type {Renewer} */
let renewer = (problem) => Promise.reject(new Error(problem.detail));
/** @type {Promise<void> | undefined} */
let renewing;

/** @returns {Credentials | undefined} */
export function storedCredentials() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? "null") ?? undefined;
}

/** @param {Credentials} credentials */
export function storeCredentials(credentials) {
  sessionStorage.setItem(KEY, JSON.stringify(credentials));
}

export function currentToken() {
  return storedCredentials()?.token ?? "";
}

/** Reloads the page, so that nothing that was read stays in memory. */
export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** @param {Renewer} renew */
export function renewWith(renew) {
  renewer = renew;
}

/**
 * Resolves once there is a newer token than `refused`. Requests that fail together share one renewal.
 * @param {string} refused
 * @param {Problem} problem
 */
export async function renewToken(refused, problem) {
  if (refused !== currentToken()) return;
  renewing ??= renewer(problem)
    .then(storeCredentials)
    .finally(() => (renewing = undefined));
  await renewing;
}
