import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  buttonIn,
  cellsOf,
  confirmReview,
  jobReaches,
  newTab,
  openReview,
  regionIn,
  visit,
} from "./support/browser.js";
import { gateway, propagatedWeb, randomName, tryGateway, until } from "./support/fleet.js";
import { setting } from "./support/environment.js";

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
  await buttonIn(taint, "Close").click();
  assert.equal(await hasTaint(key), false);

  await page.getByRole("link", { name: "Unjoin", exact: true }).click();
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
  await page.getByText(`member3 has ${key}:NoSchedule.`).waitFor();
  await page.getByRole("cell", { name: key, exact: true }).waitFor();
  const again = await openReview(page, "Preview taint");
  assert.match(await again.innerText(), /Already set\s+No eviction is under way/);
  await buttonIn(again, "Close").click();

  await visit(page, "fleet");
  await regionIn(page, "member3").getByText(`${key}:NoSchedule`).waitFor();
  await regionIn(page, "member3").getByRole("link", { name: "Drain, taint or unjoin" }).click();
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
    const forecasts = objects.map((object) => ({ object, verdict: "stranded", evictedAfter: "0s", ...about }));
    const plan = { taints: request.add, forecasts, findings, partial: false, planId: stranded.join() };
    if (!request.accept?.includes("STRANDED") || request.expectPlan !== plan.planId)
      return route.fulfill({
        status: 409,
        json: { status: 409, reason: "REFUSED", detail: "refused", findings, plan, planId: plan.planId },
      });
    sent.push(request);
    return route.fulfill({ json: plan });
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
    { add: [{ key: "example.com/drain", value: "", effect: "NoExecute" }], accept: ["STRANDED"], expectPlan: "web,db" },
  ]);
});

test("an eviction tells its time left and is rescued by its name, unless it is gone already", async (t) => {
  const page = await newTab(t);
  const object = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
  const eviction = {
    cluster: "member3",
    reason: "TaintUntolerated",
    placedIn: [],
    preserved: false,
    startedAt: new Date(Date.now() - 200_000).toISOString(),
  };
  let evictions = [
    { ...eviction, object, purgeMode: "Gracefully" },
    { ...eviction, object: { ...object, name: "db" }, purgeMode: "Directly" },
  ];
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
  const [waiting, gone] = (await cellsOf(page.getByRole("table", { name: "Evictions" }))).map((cells) =>
    cells.join("|"),
  );
  assert.match(waiting, /shop\/web.*Nowhere\|Deleted once.*\|At most \d+[ms]\|Rescue/);
  assert.match(gone, /shop\/db.*Gone already\. It returns once the taint is off.*\|–\|$/);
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

test("a taint policy is created, edited and deleted, and the audit log tells who did it", async (t) => {
  const page = await newTab(t);
  const name = randomName();
  t.after(() => tryGateway("DELETE", `taint-policies/${name}`));
  await visit(page, "taint-policies");
  await page.getByLabel("Name", { exact: true }).fill(name);
  await page.getByLabel("member3").check();
  await page.getByLabel("Key").fill("example.com/down");
  const plan = await openReview(page, "Preview policy");
  assert.deepEqual(
    (await cellsOf(plan.getByRole("table"))).map(([cluster]) => cluster),
    ["member3"],
  );
  await confirmReview(plan, "Save policy");

  await buttonIn(page, `Edit ${name}`).click();
  await regionIn(page, `Edit ${name}`).getByLabel("Value").fill("yes");
  await confirmReview(await openReview(page, "Preview policy"), "Save policy");
  const { taints, targetClusters, addOnConditions } = await gateway("GET", `taint-policies/${name}`);
  assert.deepEqual(
    [taints[0].value, targetClusters.clusterNames, addOnConditions[0].operator],
    ["yes", ["member3"], "NotIn"],
  );
  await confirmReview(await openReview(page, `Delete ${name}`), "Delete");
  assert.equal((await tryGateway("GET", `taint-policies/${name}`)).answer.reason, "NOT_FOUND");

  await page.getByRole("link", { name: "Audit" }).click();
  await page.getByLabel("About").fill(name);
  await Promise.all([page.waitForResponse(/audit\?search/), buttonIn(page, "Search").click()]);
  const calls = await cellsOf(page.getByRole("table", { name: "Audit records" }));
  const { user } = await gateway("GET", "whoami");
  assert.deepEqual(
    calls.map(([call, , outcome, by]) => [call, outcome, by]),
    ["Delete", "Replace", "Create"].map((verb) => [`${verb} taint policy`, "OK", user]),
  );
});

test("a cluster is joined by its kubeconfig, and unjoined", async (t) => {
  const page = await newTab(t);
  const name = randomName();
  await visit(page, "join");
  await page.getByLabel("Name", { exact: true }).fill(name);
  await page.getByLabel("Labels").fill("tier=edge");
  await page.getByLabel("Kubeconfig").fill(await readFile(setting("SPARE_KUBECONFIG"), "utf8"));
  const plan = await openReview(page, "Preview join");
  await regionIn(plan, "What Karmada will send there").waitFor();
  await confirmReview(plan, "Join");
  await regionIn(page, name).getByText("Ready", { exact: true }).waitFor();
  assert.deepEqual((await gateway("GET", `clusters/${name}`)).labels, { tier: "edge" });

  await until(
    "the proxy to reach it",
    async () => (await tryGateway("GET", `resources/ns?operationScope=members&cluster=${name}`)).ok,
  );
  await page.getByRole("link", { name: "Unjoin", exact: true }).click();
  const unjoin = await openReview(page, "Preview unjoin");
  await unjoin.getByLabel(`Type ${name} to confirm`).fill(name);
  await confirmReview(unjoin, "Unjoin");
  await jobReaches(page, `Unjoin of ${name}`, "Succeeded");
  assert.equal((await tryGateway("GET", `clusters/${name}`)).ok, false);
});
