import assert from "node:assert/strict";
import { test } from "node:test";
import { buttonIn, cellsOf, confirmReview, newTab, openReview, regionIn, visit } from "./support/browser.js";
import { gateway, propagatedWeb, randomName, tryGateway } from "./support/fleet.js";

/** @param {string} key */
const hasTaint = async (key) => (await gateway("GET", "clusters/member3")).taints.some((it) => it.key === key);

/** @type {(page: import("playwright-core").Page, key: string, effect: string) => Promise<import("playwright-core").Locator>} */
async function previewTaint(page, key, effect) {
  await visit(page, "failover?cluster=member3");
  await page.getByLabel("Key").fill(key);
  await page.getByLabel("Effect").selectOption(effect);
  return openReview(page, "Preview taint");
}

test("a taint that would strand a workload is refused, and an unjoin shows its fate", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, ["member3"]);
  const key = `example.com/${randomName()}`;

  // Which findings refuse it depends on whether the gateway allows NoExecute at all.
  const { answer: refusal } = await tryGateway("POST", "clusters/member3/taints", {
    add: [{ key, effect: "NoExecute" }],
    dryRun: true,
  });
  assert.equal(refusal.reason, "REFUSED");
  const taint = await previewTaint(page, key, "NoExecute");
  const findings = await taint.getByRole("list", { name: "Findings" }).innerText();
  for (const { code } of refusal.findings) assert.match(findings, new RegExp(code));
  assert.equal(await buttonIn(taint, "Add taint").isDisabled(), true);
  await buttonIn(taint, "Cancel").click();
  assert.equal(await hasTaint(key), false);

  const unjoin = await openReview(page, "Preview unjoin");
  const more = unjoin.getByRole("button", { name: "Show more" });
  while (await more.isVisible()) await more.click();
  const impact = await cellsOf(unjoin.getByRole("table", { name: "Impact" }));
  assert.deepEqual(impact.find(([object]) => object === `Deployment ${namespace}/web`)?.slice(1), ["Released", "Yes"]);
  await unjoin.getByLabel("Type member3 to confirm").fill("member1");
  assert.equal(await buttonIn(unjoin, "Unjoin").isDisabled(), true);
  await page.keyboard.press("Escape");
  assert.equal((await gateway("GET", "clusters/member3")).leaving, false);
});

test("a harmless taint is added, shown in the fleet and removed", async (t) => {
  const key = `example.com/${randomName()}`;
  t.after(() => gateway("POST", "clusters/member3/taints", { remove: [{ key }] }));
  const page = await newTab(t);
  const preview = await previewTaint(page, key, "NoSchedule");
  assert.equal(await hasTaint(key), false);
  await confirmReview(preview, "Add taint");
  assert.equal(await hasTaint(key), true);

  await visit(page, "fleet");
  await regionIn(page, "member3").getByText(`${key}:NoSchedule`).waitFor();
  await regionIn(page, "member3").getByRole("link", { name: "Taints and failover" }).click();
  await confirmReview(await openReview(page, `Remove ${key}:NoSchedule`), "Remove taint");
  assert.equal(await hasTaint(key), false);
});

test("an eviction is sent only with each risk accepted, and not if more is at risk by then", async (t) => {
  const page = await newTab(t);
  const stranded = ["web"];
  const sent = [];
  await page.route("**/v1/clusters/member3/taints", (route) => {
    const request = route.request().postDataJSON();
    const objects = stranded.map((name) => ({ apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name }));
    const about = { cluster: "member3", message: "it has nowhere to go" };
    const findings = objects.map((object) => ({ code: "STRANDED", severity: "risk", object, ...about }));
    if (!request.accept.includes("STRANDED"))
      return route.fulfill({ status: 409, json: { status: 409, reason: "REFUSED", detail: "refused", findings } });
    if (!request.dryRun) sent.push(request);
    const forecasts = objects.map((object) => ({ object, verdict: "stranded", evictedAfter: "0s", ...about }));
    return route.fulfill({ json: { taints: request.add, forecasts, findings, partial: false } });
  });
  const dialog = await previewTaint(page, "example.com/drain", "NoExecute");
  assert.match(await regionIn(dialog, "Blast radius").innerText(), /1\s+deleted, with nowhere to go/);
  await dialog.getByLabel("Type member3 to confirm").fill("member3");
  assert.equal(await buttonIn(dialog, "Add taint").isDisabled(), true);
  await dialog.getByLabel("Accept STRANDED").check();

  stranded.push("db");
  await buttonIn(dialog, "Add taint").click();
  await dialog.getByText("Things have changed since the preview").waitFor();
  assert.equal(await buttonIn(dialog, "Add taint").isDisabled(), true);
  assert.deepEqual(sent, []);

  await dialog.getByLabel("Type member3 to confirm").fill("member3");
  await dialog.getByLabel("Accept STRANDED").check();
  await confirmReview(dialog, "Add taint");
  assert.deepEqual(sent, [
    { add: [{ key: "example.com/drain", value: "", effect: "NoExecute" }], accept: ["STRANDED"] },
  ]);
});

test("an eviction in flight is rescued by its name", async (t) => {
  const page = await newTab(t);
  const object = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
  let evictions = [{ object, cluster: "member3", reason: "TaintUntolerated", placedIn: [], preserved: false }];
  const sent = [];
  const cluster = await gateway("GET", "clusters/member3");
  await page.route("**/v1/clusters/member3", (route) => route.fulfill({ json: { ...cluster, evictions } }));
  await page.route("**/v1/clusters/member3/rescue", (route) => {
    const [request, rescued] = [route.request().postDataJSON(), evictions];
    if (!request.dryRun) {
      sent.push(request);
      evictions = [];
    }
    return route.fulfill({ json: { rescued, findings: [], partial: false } });
  });
  await visit(page, "failover?cluster=member3");
  assert.match(await regionIn(page, "Evictions in flight").innerText(), /shop\/web.*Nowhere.*Deleted/s);
  await confirmReview(await openReview(page, "Rescue Deployment shop/web"), "Rescue");
  await regionIn(page, "Evictions in flight").waitFor({ state: "detached" });
  assert.deepEqual(sent, [{ workloads: [{ type: "deployment.v1.apps", namespace: "shop", name: "web" }], accept: [] }]);
});

test("a taint that stalls keeps its blast radius, and is not said to have changed nothing", async (t) => {
  const page = await newTab(t);
  const object = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
  let forecasts = [{ object, cluster: "member3", verdict: "moves", evictedAfter: "0s", message: "it moves" }];
  await page.route("**/v1/clusters/member3/taints", (route) => {
    if (route.request().postDataJSON().dryRun) return route.fulfill({ json: { taints: [], forecasts, findings: [] } });
    forecasts = [];
    return route.fulfill({ status: 504, json: { status: 504, reason: "STALLED", detail: "nothing was evicted" } });
  });
  const dialog = await previewTaint(page, "example.com/drain", "NoExecute");
  await dialog.getByLabel("Type member3 to confirm").fill("member3");
  await buttonIn(dialog, "Add taint").click();
  await dialog.getByText("It may have taken effect all the same.").waitFor();
  assert.match(await regionIn(dialog, "Blast radius").innerText(), /1\s+moved elsewhere/);
  assert.equal(await buttonIn(dialog, "Add taint").isDisabled(), true);
  await dialog.getByLabel("Type member3 to confirm").fill("member3");
  assert.doesNotMatch(await dialog.innerText(), /Nothing has been changed/);
});

test("retrying an unjoin shows what it would delete by now, and needs the name typed", async (t) => {
  const page = await newTab(t);
  const unjoin = "clusters/member3?deleteWorkloads=true&requireOtherApprover=true";
  const { answer } = await tryGateway("DELETE", `${unjoin}&dryRun=true`);
  const codes = new Set(answer.findings.map((it) => `&accept=${it.code}`));
  const { id } = await gateway("DELETE", unjoin + [...codes].join(""));
  await gateway("POST", `jobs/${id}/cancel`, {});
  await gateway("GET", `jobs/${id}?wait=1m`);
  const namespace = await propagatedWeb(t, ["member3"]);
  await visit(page, `job?id=${id}`);
  const dialog = await openReview(page, "Retry…");
  const more = regionIn(dialog, "Blast radius").getByRole("button", { name: "Show more" });
  while (await more.isVisible()) await more.click();
  const impact = await cellsOf(dialog.getByRole("table", { name: "Impact" }));
  assert.equal(impact.find(([object]) => object === `Deployment ${namespace}/web`)?.[1], "Deleted");
  await dialog.getByLabel("Type member3 to confirm").waitFor();
  assert.equal(await buttonIn(dialog, "Retry").isDisabled(), true);
});
