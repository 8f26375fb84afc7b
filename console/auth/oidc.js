// OpenID Connect's code flow with PKCE, for a public client.

import { checkIdToken } from "./id-token.js";
import { base64url, randomText } from "./random.js";

/**
 * @typedef {{issuer: string, clientId: string, scope: string, optionalScope?: string, clientSecret?: string,
 *   parameters: Record<string, string>, token: "id" | "access"}} Issuer
 * @typedef {{issuer: Issuer, tokenEndpoint: string, refreshToken: string}} Renewal
 * @typedef {{token: string, renewal?: Renewal}} Credentials
 * @typedef {{issuer: Issuer, tokenEndpoint: string, state: string, nonce: string, verifier: string,
 *   view: string, hasOptionalScope: boolean}} Attempt What must outlast the trip to the issuer.
 */

const ATTEMPT_KEY = "karmada-gateway.sign-in";
const CONSOLE_URL = new URL("../", import.meta.url).href;

/** @returns {Promise<Issuer[]>} */
export async function listIssuers() {
  return (await fetchJson(new URL("sign-in.json", CONSOLE_URL).href)).issuers;
}

/**
 * Leaves the page for the issuer's.
 * @param {Issuer} issuer
 */
export async function beginSignIn(issuer) {
  if (!isSecureContext) throw new Error("Signing in with an issuer needs HTTPS. Open the console over HTTPS.");
  const metadata = await fetchJson(`${issuer.issuer.replace(/\/$/, "")}/.well-known/openid-configuration`);
  if (metadata.issuer !== issuer.issuer) throw new Error(`${issuer.issuer} calls itself ${metadata.issuer}.`);
  const target = new URL(metadata.authorization_endpoint);
  if (!["https:", new URL(issuer.issuer).protocol].includes(target.protocol)) {
    throw new Error("The issuer's sign-in page is not on HTTPS.");
  }
  /** @type {Attempt} */
  const attempt = {
    issuer,
    tokenEndpoint: metadata.token_endpoint,
    state: randomText(),
    nonce: randomText(),
    verifier: randomText(),
    view: location.hash,
    hasOptionalScope: Boolean(issuer.optionalScope && metadata.scopes_supported?.includes(issuer.optionalScope)),
  };
  const challenge = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const parameters = {
    ...issuer.parameters,
    response_type: "code",
    client_id: issuer.clientId,
    redirect_uri: CONSOLE_URL,
    scope: attempt.hasOptionalScope ? `${issuer.scope} ${issuer.optionalScope}` : issuer.scope,
    state: attempt.state,
    nonce: attempt.nonce,
    code_challenge: base64url(new Uint8Array(challenge)),
    code_challenge_method: "S256",
  };
  for (const [key, value] of Object.entries(parameters)) target.searchParams.set(key, value);
  sessionStorage.setItem(ATTEMPT_KEY, JSON.stringify(attempt));
  location.assign(target);
}

/**
 * If the issuer has just sent the browser back, restores the view that it left and redeems the code.
 * @returns {Promise<Credentials | undefined>}
 */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("code") && !answer.has("error")) return undefined;
  /** @type {Attempt | null} */
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT_KEY) ?? "null");
  sessionStorage.removeItem(ATTEMPT_KEY);
  history.replaceState(null, "", CONSOLE_URL + (attempt?.view ?? ""));

  if (!attempt || answer.get("state") !== attempt.state)
    throw new Error("This sign-in was not started in this tab. Try again.");
  const { issuer, tokenEndpoint } = attempt;
  if ((answer.get("iss") ?? issuer.issuer) !== issuer.issuer)
    throw new Error(`The answer is not from ${issuer.issuer}.`);
  if (answer.get("error") === "invalid_scope" && attempt.hasOptionalScope) {
    // Keycloak lists every scope of the realm, and refuses those that this client lacks.
    await beginSignIn({ ...issuer, optionalScope: undefined });
    return new Promise(() => {});
  }
  if (answer.has("error"))
    throw new Error(`The issuer refused: ${answer.get("error_description") ?? answer.get("error")}`);
  const tokens = await fetchJson(tokenEndpoint, {
    grant_type: "authorization_code",
    ...clientOf(issuer),
    redirect_uri: CONSOLE_URL,
    code: answer.get("code") ?? "",
    code_verifier: attempt.verifier,
  });
  checkIdToken(tokens.id_token, { ...issuer, nonce: attempt.nonce });
  return credentialsIn(tokens, { issuer, tokenEndpoint, refreshToken: "" });
}

/** @param {Renewal} renewal */
export async function refresh(renewal) {
  const form = { grant_type: "refresh_token", ...clientOf(renewal.issuer), refresh_token: renewal.refreshToken };
  return credentialsIn(await fetchJson(renewal.tokenEndpoint, form), renewal);
}

/** @type {(issuer: Issuer) => Record<string, string>} */
const clientOf = ({ clientId, clientSecret }) => ({
  client_id: clientId,
  ...(clientSecret ? { client_secret: clientSecret } : {}),
});

/**
 * @param {Record<string, string | undefined>} tokens
 * @param {Renewal} renewal
 * @returns {Credentials}
 */
function credentialsIn(tokens, renewal) {
  const token = tokens[`${renewal.issuer.token}_token`];
  if (!token) throw new Error(`The issuer sent no ${renewal.issuer.token} token.`);
  const refreshToken = tokens.refresh_token ?? renewal.refreshToken;
  return { token, renewal: refreshToken ? { ...renewal, refreshToken } : undefined };
}

/**
 * @param {string} url
 * @param {Record<string, string>} [form] Makes it a POST.
 * @returns {Promise<any>}
 */
async function fetchJson(url, form) {
  const request = form ? { method: "POST", body: new URLSearchParams(form) } : {};
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(20_000) }).catch(() => {
    throw new Error(`${url} cannot be reached, or does not allow requests from ${location.origin}.`);
  });
  const body = await response.json().catch(() => undefined);
  if (response.ok && body) return body;
  throw new Error(`${url} answered: ${body?.error_description ?? body?.error ?? `HTTP ${response.status}`}`);
}
