// Finds out who the user is: from a link, the issuer's answer, the tab's session, or by asking.

/** @import {Identity, Problem} from "../api/types.js" */
/** @import {Credentials} from "./oidc.js" */
import { whoAmI } from "../api/gateway.js";
import { isTransient, problemOf } from "../api/problem.js";
import { h } from "../ui/dom.js";
import { button } from "../ui/forms.js";
import { problemNotice } from "../ui/notices.js";
import { toast } from "../ui/toasts.js";
import { finishSignIn, refresh } from "./oidc.js";
import {
  askOtherTabs,
  joinOtherTabs,
  renewWith,
  signOut,
  storeCredentials,
  storedCredentials,
  storeRefreshed,
} from "./session.js";
import { checkToken, signInForm } from "./sign-in-form.js";

/** @typedef {{credentials: Credentials, identity: Identity}} SignedIn */

/** Takes the token of a `#token=…` link out of the address and the tab's history. */
export function takeLinkToken() {
  if (!location.hash.startsWith("#token=")) return undefined;
  const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
  history.replaceState(null, "", location.pathname);
  return token;
}

/**
 * Signs in with a link's token. One that does not work leaves the session as it is.
 * @param {string} token
 * @returns {Promise<Problem | undefined>}
 */
export async function useLinkToken(token) {
  try {
    storeCredentials((await checkToken(token)).credentials);
    return undefined;
  } catch (error) {
    return { ...problemOf(error), title: "The sign-in link does not work" };
  }
}

/** @returns {Promise<Identity>} */
export async function signIn() {
  const token = takeLinkToken();
  const badLink = token === undefined ? undefined : await useLinkToken(token);
  const resumed = await resumeSession().catch((error) => askOnPage(problemOf(error)));
  if (resumed && badLink && storedCredentials()) toast(`${badLink.title}, so you stay signed in as before.`);
  const { credentials, identity } = resumed ?? (await askOnPage(badLink));
  storeCredentials(credentials);
  joinOtherTabs(`${identity.issuer} ${identity.user}`);
  renewWith((problem) => renew(identity, problem));
  return identity;
}

/** @returns {Promise<SignedIn | undefined>} */
async function resumeSession() {
  const credentials = (await finishSignIn()) ?? storedCredentials() ?? (await askOtherTabs());
  if (!credentials) return undefined;
  // The issuer's code is spent, so these must outlive a failure of the next call.
  storeCredentials(credentials);
  try {
    return { credentials, identity: await whoAmI(credentials.token) };
  } catch (error) {
    const refreshed = problemOf(error).status === 401 && (await tryRefresh());
    if (refreshed) return refreshed;
    throw error;
  }
}

/** @returns {Promise<SignedIn | undefined>} */
async function tryRefresh() {
  const stored = storedCredentials();
  if (!stored?.renewal) return undefined;
  try {
    const credentials = await refresh(stored.renewal);
    // The old refresh token may be spent, whether or not the gateway takes the new token.
    storeRefreshed({ ...stored, renewal: credentials.renewal });
    const identity = await whoAmI(credentials.token);
    storeRefreshed(credentials);
    return { credentials, identity };
  } catch {
    return undefined;
  }
}

/**
 * @param {Identity} before
 * @param {Problem} problem
 * @returns {Promise<Credentials>}
 */
async function renew(before, problem) {
  const { credentials, identity } = (await tryRefresh()) ?? (await askOverView(problem));
  if (identity.user === before.user && identity.issuer === before.issuer) return credentials;
  // The waiting requests are another user's, and must never be sent with this token.
  storeCredentials(credentials);
  location.reload();
  return new Promise(() => {});
}

/**
 * @param {Problem} [problem]
 * @returns {Promise<SignedIn>}
 */
function askOnPage(problem) {
  return new Promise((resolve) => {
    const retry = problem && isTransient(problem) ? () => location.reload() : undefined;
    const panel = h(
      "div",
      { class: "card sign-in" },
      h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
      h("h1", {}, "Sign in to Karmada Gateway"),
      h("p", { class: "muted" }, "You will see and change only what your Kubernetes rights allow."),
      problem && problemNotice(problem, retry),
      signInForm(resolve),
    );
    document.title = "Sign in · Karmada Gateway";
    document.body.replaceChildren(h("main", { class: "centered" }, panel));
  });
}

/**
 * @param {Problem} problem
 * @returns {Promise<SignedIn>}
 */
async function askOverView(problem) {
  const dialog = h("dialog", { class: "sign-in", "aria-label": "Sign in again", closedby: "none" });
  // Requests are waiting for the answer, so Escape must not leave them hanging.
  dialog.addEventListener("close", () => dialog.isConnected && dialog.showModal());
  /** @type {SignedIn} */
  const signedIn = await new Promise((resolve) => {
    dialog.append(
      h("h2", {}, "Sign in again"),
      h("p", { class: "muted" }, `The gateway no longer takes your token: ${problem.detail}`),
      signInForm(resolve),
      button("Sign out", signOut, "quiet"),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
  dialog.close();
  dialog.remove();
  return signedIn;
}
