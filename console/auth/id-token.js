/**
 * Checks that an ID token answers this sign-in. Its signature is the gateway's to verify.
 * @param {unknown} token
 * @param {{issuer: string, clientId: string, nonce: string}} expected
 */
export function checkIdToken(token, { issuer, clientId, nonce }) {
  const claims = claimsOf(token);
  if (claims.iss !== issuer) throw new Error(`The ID token is not from ${issuer}.`);
  if (![claims.aud].flat().includes(clientId)) throw new Error(`The ID token is not for the client ${clientId}.`);
  if (claims.nonce !== nonce) throw new Error("The ID token belongs to another sign-in.");
}

/**
 * @param {unknown} token
 * @returns {Record<string, unknown>}
 */
function claimsOf(token) {
  try {
    const payload = atob(String(token).split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return { ...JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (it) => it.charCodeAt(0)))) };
  } catch {
    throw new Error("The issuer sent no readable ID token. Its scope must include openid.");
  }
}
