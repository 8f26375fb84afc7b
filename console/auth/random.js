/**
 * Base64url without padding, as OAuth uses it.
 * @param {Uint8Array} bytes
 */
export function base64url(bytes) {
  return btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");
}

/** 256 random bits, as text. Unlike `crypto.randomUUID`, it also works on a page that is served without TLS. */
export function randomText() {
  return base64url(crypto.getRandomValues(new Uint8Array(32)));
}
