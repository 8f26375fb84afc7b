// An OpenID Connect provider for the tests: `node provider.js ISSUER_URL CONSOLE_URL`.
// The client `console` signs people in, with any name and password. The client `robot` gets access tokens for itself.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import Provider from "oidc-provider";

const [issuer, consoleUrl] = process.argv.slice(2);
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  clients: [
    { client_id: "console", token_endpoint_auth_method: "none", redirect_uris: [consoleUrl] },
    { client_id: "robot", client_secret: "robot", grant_types: ["client_credentials"], response_types: [] },
  ],
  clientBasedCORS: (_context, origin) => origin === new URL(consoleUrl).origin,
  claims: { openid: ["sub"], profile: ["name"], email: ["email"], groups: ["groups"] },
  findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, name: sub }) }),
  extraTokenClaims: () => ({ groups: ["robots", "unbound"] }),
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_context, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
});

provider.listen(Number(new URL(issuer).port), "127.0.0.1");
