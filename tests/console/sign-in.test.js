import assert from "node:assert/strict";
import { test } from "node:test";
import { buttonIn, newTab, openReview, visit } from "./support/browser.js";
import { setting } from "./support/environment.js";
import { gateway, until } from "./support/fleet.js";

/** @import {Page} from "playwright-core" */

const EXPIRED = {
  status: 401,
  json: { title: "Unauthenticated", status: 401, reason: "UNAUTHENTICATED", detail: "the token has expired" },
};

/** @param {Page} page */
const stored = (page) => page.evaluate(() => JSON.stringify([{ ...sessionStorage }, { ...localStorage }]));

/** @type {(page: Page, token: string) => Promise<void>} */
async function pasteToken(page, token) {
  await page.getByLabel("Token").fill(token);
  await buttonIn(page, "Sign in with token").click();
}

/** @type {(page: Page, view: string) => Promise<URL>} */
async function leaveForIssuer(page, view) {
  // The issuer's own pages ask another host for a font.
  await page.route(
    (url) => !["127.0.0.1", "localhost"].includes(url.hostname),
    (route) => route.abort(),
  );
  await page.goto(`${setting("CONSOLE_OIDC_URL")}#/${view}`);
  const leaving = page.waitForRequest(/code_challenge=/);
  await page.getByRole("button", { name: /^Sign in with (?!token)/ }).click();
  await page.locator("[name=login]").waitFor();
  return new URL((await leaving).url());
}

/** @param {Page} page */
async function logInAsAlice(page) {
  await page.locator("[name=login]").fill("alice");
  await page.locator("[name=password]").fill("anything");
  await page.locator("[name=password]").press("Enter");
  const consent = buttonIn(page, "Continue");
  await consent.or(page.getByText("Karmada Gateway")).first().waitFor();
  if (await consent.isVisible()) await consent.click();
}

test("a link's token is taken out of the address and the history, and signing out forgets it", async (t) => {
  const page = await newTab(t);
  await visit(page, "fleet");
  const { entries } = await (await page.context().newCDPSession(page)).send("Page.getNavigationHistory");
  assert.deepEqual(
    entries.map((it) => it.url).filter((it) => it.includes("token")),
    [],
  );
  await page.reload();
  await buttonIn(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();
  assert.equal(await stored(page), "[{},{}]");
});

for (const isFollowed of [false, true]) {
  test(`Back does not undo signing out${isFollowed ? ", also once someone else has signed in" : ""}`, async (t) => {
    const page = await newTab(t);
    await visit(page, "resources");
    await page.getByText("member1 live").waitFor();
    await page.goto(new URL("/healthz", setting("CONSOLE_URL").replace("127.0.0.1", "localhost")).href);
    await page.goto(`${setting("CONSOLE_URL")}#/jobs`);
    await buttonIn(page, "Sign out").click();
    if (isFollowed) await pasteToken(page, setting("CONSOLE_TEAM_TOKEN"));
    const [form, welcome] = [page.getByLabel("Token"), page.getByRole("heading", { name: "Welcome" })];
    await (isFollowed ? welcome : form).waitFor();
    await page.evaluate(() => history.go(-2));
    await until("the earlier page", async () => page.url().endsWith("#/resources"));
    // A restored page may have an old copy of the session storage, and then asks for a token.
    await form.or(welcome).waitFor();
    assert.equal(await page.getByRole("grid").count(), 0);
  });
}

test("a new tab needs no token, and signing out in one tab ends all", async (t) => {
  const page = await newTab(t);
  await visit(page, "jobs");
  const other = await page.context().newPage();
  await other.goto(`${setting("CONSOLE_URL")}#/releases`);
  await buttonIn(other, "Sign out").click();
  for (const tab of [page, other]) await tab.getByLabel("Token").waitFor();
  assert.equal(await stored(page), "[{},{}]");
});

test("a wrong or cut-off link ends no session, and is explained", async (t) => {
  const page = await newTab(t);
  const link = (token) => `${setting("CONSOLE_URL")}#token=${token}`;
  await page.goto(link("eyJ0eXAi…"));
  assert.match(await page.getByRole("alert").innerText(), /link does not work\s+That is not a whole token/);
  await pasteToken(page, setting("CONSOLE_TOKEN"));
  await page.getByRole("link", { name: "Jobs", exact: true }).click();
  await page.goto(link("not.a.token"));
  await page.getByText("The sign-in link does not work").waitFor();
  await page.goto("about:blank");
  await page.goto(link("not.a.token"));
  await page.getByText("you stay signed in as before").waitFor();
  await page.getByRole("heading", { name: "member1" }).waitFor();
});

test("a pasted token is checked, and leads to the view that was asked for", async (t) => {
  const page = await newTab(t);
  await page.goto(`${setting("CONSOLE_URL")}#/jobs?state=failed`);
  await pasteToken(page, "not.a.token");
  assert.match(await page.getByRole("alert").innerText(), /UNAUTHENTICATED/);
  await pasteToken(page, ` Bearer ${setting("CONSOLE_TOKEN")} `);
  assert.equal(await page.getByLabel("State").inputValue(), "failed");
  assert.ok((await page.getByRole("banner").innerText()).includes((await gateway("GET", "whoami")).user));
});

test("an expired token is replaced without losing the view", async (t) => {
  const page = await newTab(t);
  await visit(page, "failover?cluster=member1");
  await page.getByLabel("Key").fill("example.com/half-typed");
  await page.route("**/taints", (route) => route.fulfill(EXPIRED), { times: 1 });
  await buttonIn(page, "Preview taint").click();
  assert.match(await page.getByRole("dialog", { name: "Sign in again" }).innerText(), /the token has expired/);
  await pasteToken(page, setting("CONSOLE_TOKEN"));
  await page.getByRole("dialog").getByText("example.com/half-typed:NoSchedule", { exact: true }).waitFor();
  await buttonIn(page, "Close").click();
  assert.equal(await page.getByLabel("Key").inputValue(), "example.com/half-typed");
});

test("a write that waits for a token is not sent as another user", async (t) => {
  const page = await newTab(t);
  await visit(page, "failover?cluster=member1");
  await page.getByLabel("Key").fill("example.com/never");
  const preview = await openReview(page, "Preview taint");
  let writes = 0;
  await page.route("**/taints", (route) => {
    if (route.request().postDataJSON().dryRun) return route.continue();
    writes++;
    return route.fulfill(EXPIRED);
  });
  await page.route("**/v1/whoami", (route) =>
    route.fulfill({ json: { user: "bob", groups: [], issuer: "karmada-gateway" } }),
  );
  await buttonIn(preview, "Add taint").click();
  await pasteToken(page, setting("CONSOLE_TOKEN"));
  await page.getByRole("banner").getByText("bob").waitFor();
  assert.equal(writes, 1);
});

test("signing in with an issuer uses PKCE and returns to the view", async (t) => {
  const page = await newTab(t);
  const request = await leaveForIssuer(page, "fleet?heaviest=memory");
  assert.equal(request.searchParams.get("code_challenge_method"), "S256");
  await logInAsAlice(page);
  await page.getByRole("banner").getByText("alice").waitFor();
  await page.getByRole("heading", { name: "member1" }).waitFor();
  assert.equal(page.url(), `${setting("CONSOLE_OIDC_URL")}#/fleet?heaviest=memory`);
  assert.doesNotMatch(await stored(page), /verifier/);
});

test("the scope for groups is asked for where the issuer has it, and left out if this client may not", async (t) => {
  const page = await newTab(t);
  const first = await leaveForIssuer(page, "fleet");
  assert.equal(first.searchParams.get("scope"), "openid profile email groups");
  const again = page.waitForRequest(/code_challenge=/);
  const refusal = new URLSearchParams({ error: "invalid_scope", state: first.searchParams.get("state") ?? "" });
  await page.goto(`${setting("CONSOLE_OIDC_URL")}?${refusal}`, { waitUntil: "commit" });
  assert.equal(new URL((await again).url()).searchParams.get("scope"), "openid profile email");
  await logInAsAlice(page);
  await page.getByRole("banner").getByText("alice").waitFor();
});

test("an issuer gets the parameters and the client secret of the settings", async (t) => {
  const page = await newTab(t);
  await page.route("**/sign-in.json", async (route) => {
    const [issuer] = (await (await route.fetch()).json()).issuers;
    await route.fulfill({ json: { issuers: [{ ...issuer, clientSecret: "s", parameters: { audience: "api" } }] } });
  });
  assert.equal((await leaveForIssuer(page, "fleet")).searchParams.get("audience"), "api");
  const redeeming = page.waitForRequest("**/token");
  await logInAsAlice(page);
  assert.equal((await redeeming).postDataJSON().client_secret, "s");
});

test("an issuer's answer to another sign-in is refused", async (t) => {
  const page = await newTab(t);
  await leaveForIssuer(page, "fleet");
  await page.goto(`${setting("CONSOLE_OIDC_URL")}?code=abc&state=another`);
  assert.match(await page.getByRole("alert").innerText(), /not started in this tab/);

  const request = await leaveForIssuer(page, "fleet");
  request.searchParams.set("nonce", "another");
  await page.goto(request.href);
  await logInAsAlice(page);
  assert.match(await page.getByRole("alert").innerText(), /belongs to another sign-in/);
  assert.equal(await stored(page), "[{},{}]");
});

test("a refresh token renews the session without asking", async (t) => {
  const page = await newTab(t);
  const grants = [];
  let tokens;
  // The issuer gives this client no refresh token, so one is added to its answer.
  await page.route("**/token", async (route) => {
    const form = route.request().postDataJSON();
    grants.push(form.refresh_token ?? form.grant_type);
    tokens ??= await (await route.fetch()).json();
    await route.fulfill({
      json: { ...tokens, refresh_token: "again" },
      headers: { "Access-Control-Allow-Origin": "*" },
    });
  });
  await leaveForIssuer(page, "fleet");
  await logInAsAlice(page);
  await page.getByRole("heading", { name: "member1" }).waitFor();
  await page.route("**/v1/clusters/member1", (route) => route.fulfill(EXPIRED), { times: 1 });
  await page.goto(`${setting("CONSOLE_OIDC_URL")}#/failover?cluster=member1`);
  await page.getByRole("heading", { name: "Placed here" }).waitFor();
  assert.deepEqual(grants, ["authorization_code", "again"]);
});

test("the console works under a path prefix", async (t) => {
  const page = await newTab(t);
  const strays = [];
  await page.route("**", (route) => {
    const url = route.request().url();
    if (!url.includes("/behind/a-proxy/")) strays.push(url);
    return route.continue({ url: url.replace("/behind/a-proxy/", "/") });
  });
  await page.goto(new URL("/behind/a-proxy/console/", setting("CONSOLE_URL")).href);
  await pasteToken(page, setting("CONSOLE_TOKEN"));
  await page.getByRole("heading", { name: "member1" }).waitFor();
  assert.deepEqual(strays, []);
});
