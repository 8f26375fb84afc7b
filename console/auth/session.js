// Holds the tab's credentials, shares them with new tabs, and gets new ones when the gateway refuses them.
//
// Tokens are only ever in session storage. Local storage has a random mark, without which they are void: signing out
// removes it, and so ends every tab and every page that the browser has kept for its Back button.

/** @import {Problem} from "../api/types.js" */
/** @import {Credentials} from "./oidc.js" */

import { randomText } from "./random.js";

/** @typedef {(problem: Problem) => Promise<Credentials>} Renewer */

const KEY = "karmada-gateway.session";
const OWNER_KEY = "karmada-gateway.owner";
const MARK_KEY = "karmada-gateway.signed-in";
/** An open tab answers at once, so this is how long the sign-in form waits when there is none. */
const OTHER_TABS_MS = 250;

// One host may serve several gateways, under path prefixes.
const CHANNEL = new URL("../", import.meta.url).href;

/** @type {BroadcastChannel | undefined} */
let tabs;
/** @type {Renewer} */
let renewer = (problem) => Promise.reject(new Error(problem.detail));
/** @type {Promise<void> | undefined} */
let renewing;

/** @returns {Credentials | undefined} */
export function storedCredentials() {
  const stored = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  if (stored?.mark && stored.mark === localStorage.getItem(MARK_KEY)) return stored.credentials;
  for (const key of [KEY, OWNER_KEY]) sessionStorage.removeItem(key);
  return undefined;
}

/** @param {Credentials} credentials */
export function storeCredentials(credentials) {
  const mark = localStorage.getItem(MARK_KEY) ?? randomText();
  localStorage.setItem(MARK_KEY, mark);
  sessionStorage.setItem(KEY, JSON.stringify({ mark, credentials }));
}

/**
 * Stores the successors of the tab's credentials, also in the tabs that share those. An issuer takes a refresh token only once.
 * @param {Credentials} credentials
 */
export function storeRefreshed(credentials) {
  tabs?.postMessage({ replaces: currentToken(), credentials });
  storeCredentials(credentials);
}

/**
 * The credentials of another tab of this console, if one is signed in.
 * @returns {Promise<Credentials | undefined>}
 */
export async function askOtherTabs() {
  if (!localStorage.getItem(MARK_KEY)) return undefined;
  const channel = new BroadcastChannel(CHANNEL);
  return new Promise((resolve) => {
    channel.onmessage = ({ data }) => data.offer && resolve(data.offer);
    channel.postMessage({ isAsking: true });
    setTimeout(resolve, OTHER_TABS_MS);
  }).finally(() => channel.close());
}

/**
 * From now on, this page answers other tabs, and ends when any of them signs out.
 * @param {string} owner Who it shows things to.
 */
export function joinOtherTabs(owner) {
  sessionStorage.setItem(OWNER_KEY, owner);
  const channel = (tabs = new BroadcastChannel(CHANNEL));
  channel.onmessage = ({ data }) => {
    if (data.isAsking) channel.postMessage({ offer: storedCredentials() });
    else if (data.replaces && data.replaces === currentToken()) storeCredentials(data.credentials);
  };
  // A page that Back has restored may find that the tab has since signed out, or in as someone else.
  const isOwn = () => storedCredentials() && sessionStorage.getItem(OWNER_KEY) === owner;
  for (const event of ["storage", "pageshow"]) addEventListener(event, () => isOwn() || leave());
}

export function currentToken() {
  return storedCredentials()?.token ?? "";
}

export function signOut() {
  localStorage.removeItem(MARK_KEY);
  for (const key of [KEY, OWNER_KEY]) sessionStorage.removeItem(key);
  leave();
}

/** Reloads the page, so that nothing that was read stays in sight or in memory. */
function leave() {
  document.body.replaceChildren();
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
