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
import { gateway, isManaged, member, podsIn, unmanagedWeb, webPath } from "./support/fleet.js";

const FEDERATED = `apiVersion: types.kubefed.io/v1beta1
kind: FederatedDeployment
metadata: {name: web, namespace: shop}
spec:
  placement: {clusters: [{name: east}, {name: west}]}
  template:
    spec:
      replicas: 1
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: {containers: [{name: main, image: "web:1"}]}
  overrides:
  - {clusterName: west, clusterOverrides: [{path: /spec/replicas, value: 7}]}
`;
const FEDERATED_SETTINGS = JSON.stringify({
  apiVersion: "types.kubefed.io/v1beta1",
  kind: "FederatedConfigMap",
  metadata: { name: "settings", namespace: "shop" },
  spec: { placement: { clusters: [{ name: "east" }] }, template: { data: { mode: "live" } } },
});

/** @type {(page: import("playwright-core").Page, files: Record<string, string>) => Promise<void>} */
async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle((entries) => {
    const transfer = new DataTransfer();
    for (const [name, text] of entries) transfer.items.add(new File([text], name));
    return transfer;
  }, Object.entries(files));
  await page.getByText("Drop KubeFed files here").dispatchEvent("drop", { dataTransfer });
}

test("an app is picked from the inventory, previewed, approved and rolled back, and no pod restarts", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {}, member2: { replicas: 2, image: "mirror.example.com/web:1" } });
  const inBoth = (ask) => Promise.all(["member1", "member2"].map((it) => ask(it, namespace)));
  const podUids = async () => (await inBoth(podsIn)).flat().map((it) => it.metadata.uid);
  const before = await podUids();
  assert.equal(before.length, 3);

  await visit(page, `migrate?namespace=${namespace}`);
  await page.getByText("How the copies of web differ").click();
  const differences = [
    ["spec.replicas", "1", "2"],
    ["spec.template.spec.containers[0].image", "images.example.com/web:1", "mirror.example.com/web:1"],
  ];
  assert.deepEqual(await cellsOf(page.getByRole("list", { name: "Apps to adopt" }).getByRole("table")), differences);
  await page.getByLabel(`Deployment ${namespace}/web`).check();
  const plan = await openReview(page, "Preview adoption");
  assert.deepEqual(await cellsOf(regionIn(plan, "Where the clusters differ").getByRole("table")), differences);
  assert.match(await plan.getByRole("list", { name: "Findings" }).innerText(), /OVERRIDE_MASKS_EDITS/);
  assert.deepEqual((await gateway("GET", `resources/namespaces?search=${namespace}`)).items, []);
  await confirmReview(plan, "Start migration");

  await jobReaches(page, `Migration of ${namespace}`, "Waiting");
  assert.deepEqual(await inBoth(isManaged), [false, false]);
  const approval = await openReview(page, "Approve…");
  assert.match(await approval.innerText(), /The proof found no difference/);
  assert.deepEqual(await cellsOf(regionIn(approval, "Where the clusters differ").getByRole("table")), differences);
  await confirmReview(approval, "Approve");
  await jobReaches(page, `Migration of ${namespace}`, "Succeeded");
  assert.equal(await page.getByRole("progressbar").getAttribute("aria-valuenow"), "100");
  await page.getByRole("list", { name: "Events" }).getByText("verify", { exact: true }).first().waitFor();
  assert.deepEqual(await inBoth(isManaged), [true, true]);

  await confirmReview(await openReview(page, "Roll back…"), "Roll back");
  await jobReaches(page, `Rollback of ${namespace}`, "Succeeded");
  assert.deepEqual(await inBoth(isManaged), [false, false]);
  assert.deepEqual(await podUids(), before);

  await page.getByRole("link", { name: "This job" }).click();
  await page.getByRole("link", { name: "See that job" }).waitFor();
  assert.deepEqual(
    new Set(
      (await cellsOf(page.getByRole("table", { name: "Objects" })))
        .filter(([object]) => object.startsWith("Deployment"))
        .map(([, , state]) => state),
    ),
    new Set(["Undone"]),
  );
  assert.equal(await buttonIn(page, "Roll back…").count(), 0);

  await visit(page, "jobs?kind=migration");
  assert.match(await page.getByRole("row", { name: namespace }).innerText(), /Succeeded Taken back.*approved by/s);
});

test("a lost answer starts no second job, and a waiting job is cancelled and retried", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  await visit(page, `migrate?from=selection&clusters=member1&namespace=${namespace}`);
  const plan = await openReview(page, "Preview migration");

  let isLost = false;
  await page.route("**/v1/migrations", async (route) => {
    if (isLost) return route.continue();
    isLost = true;
    await route.fetch();
    await route.abort();
  });
  await buttonIn(plan, "Start migration").click();
  await plan.getByText("It may have taken effect all the same.").waitFor();
  await confirmReview(plan, "Start migration");
  await jobReaches(page, `Migration of ${namespace}`, "Waiting");
  const { items } = await gateway("GET", "jobs?kind=migration");
  assert.equal(items.filter((it) => it.request.namespace === namespace).length, 1);

  await visit(page, `migrate?from=selection&clusters=member1&namespace=${namespace}`);
  const busy = await openReview(page, "Preview migration");
  assert.match(await busy.getByRole("alert").innerText(), /waits for approval.*OBJECT_BUSY/s);
  await busy.getByRole("link", { name: "Open that job" }).click();

  await confirmReview(await openReview(page, "Cancel job…"), "Cancel job");
  await jobReaches(page, `Migration of ${namespace}`, "Cancelled");
  await confirmReview(await openReview(page, "Retry…"), "Retry");
  await jobReaches(page, `Migration of ${namespace}`, "Waiting");
  await confirmReview(await openReview(page, "Cancel job…"), "Cancel job");
  await jobReaches(page, `Migration of ${namespace}`, "Cancelled");
  assert.equal(await isManaged("member1", namespace), false);
});

test("objects and labels together, which would take more than either, are refused", async (t) => {
  const page = await newTab(t);
  await visit(page, "migrate?from=selection&clusters=member1&namespace=shop&objects=deploy/web&labels=env");
  await buttonIn(page, "Preview migration").click();
  assert.match(await page.getByRole("alert").innerText(), /by objects or by labels, not both/);
});

test("dropped KubeFed files are converted, compared and downloaded", async (t) => {
  const page = await newTab(t);
  await visit(page, "migrate?from=kubefed-files");
  await page.getByLabel("Renamed clusters").fill("west=member2");
  await drop(page, { "settings.json": FEDERATED_SETTINGS, "web.yaml": FEDERATED });
  const differences = regionIn(page, "Where the clusters differ");
  assert.deepEqual(await cellsOf(differences.getByRole("table")), [["spec.replicas", "1", "7"]]);
  assert.match(await differences.innerText(), /Deployment shop\/web in member2/);
  assert.match(await page.getByRole("list", { name: "Findings" }).innerText(), /NAMESPACE_ASSUMED/);

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    buttonIn(page, "Download karmada.yaml").click(),
  ]);
  const saved = await readFile(await download.path(), "utf8");
  for (const kind of ["ConfigMap", "Deployment", "PropagationPolicy", "OverridePolicy"])
    assert.match(saved, new RegExp(`^kind: ${kind}$`, "m"));

  await drop(page, { "broken.yaml": "a: 1\nkind: [" });
  assert.match(await page.getByRole("alert").innerText(), /^Invalid request\s+broken\.yaml, line [23]:/);
  await buttonIn(page, "Remove broken.yaml").click();
  await differences.waitFor();
});

test("namesake files both count, a binary one spoils no other, and all outlast a visit elsewhere", async (t) => {
  const page = await newTab(t);
  await visit(page, "migrate?from=kubefed-files");
  await drop(page, { "deployment.yaml": FEDERATED });
  await regionIn(page, "Conversion").waitFor();
  await page.locator("[type=file]").setInputFiles([
    { name: "logo.png", mimeType: "image/png", buffer: Buffer.from([0x89, 0x50]) },
    { name: "deployment.yaml", mimeType: "text/plain", buffer: Buffer.from(FEDERATED.replace("shop", "billing")) },
  ]);
  await page.getByText("logo.png is not a text file").waitFor();
  await page.getByRole("link", { name: "Jobs", exact: true }).click();
  await page.goBack();
  const converted = (await cellsOf(page.getByRole("table", { name: "Converted objects" }))).map(([object]) => object);
  assert.deepEqual(converted.filter((object) => object.startsWith("Deployment")).sort(), [
    "Deployment billing/web",
    "Deployment shop/web",
  ]);

  await page.getByLabel("Renamed clusters").fill("west=member3");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    buttonIn(page, "Download karmada.yaml").click(),
  ]);
  assert.match(await readFile(await download.path(), "utf8"), /member3/);
});

test("a file that is cut off, or has a word for a number, is never called equivalent", async (t) => {
  const page = await newTab(t);
  await visit(page, "migrate?from=kubefed-files");
  for (const text of [
    FEDERATED.slice(0, FEDERATED.indexOf("spec:")),
    FEDERATED.replace("replicas: 1", "replicas: three"),
  ]) {
    await drop(page, { "web.yaml": text });
    assert.match(await page.getByRole("list", { name: "Findings" }).innerText(), /(Risk|Blocker).*web\.yaml, line 1/s);
    assert.equal(await page.getByText("The result is equivalent").count(), 0);
    await buttonIn(page, "Remove web.yaml").click();
  }
});

test("an object of KubeFed's leads to the hand-over, and a misspelt exclusion is pointed out", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  await member("member1", "PATCH", webPath(namespace), { metadata: { labels: { "kubefed.io/managed": "true" } } });
  await visit(page, `migrate?from=selection&clusters=member1&namespace=${namespace}&exclude=cm/setings`);
  const plan = await openReview(page, "Preview migration");
  assert.match(await plan.innerText(), /KUBEFED_MANAGED.*“Leave out” names cm "setings"/s);
  assert.doesNotMatch(await plan.innerText(), /\/v1\//);
  await plan.getByRole("link", { name: "Take it over from KubeFed" }).click();
  await buttonIn(page, "Preview hand-over").waitFor();
  assert.equal(await page.getByLabel("Only these objects").inputValue(), "deployment.v1.apps/web");
});

test("a hand-over from a host that does not exist shows the gateway's explanation", async (t) => {
  const page = await newTab(t);
  await visit(page, "migrate?from=kubefed&host=no-such-host&namespace=shop");
  const plan = await openReview(page, "Preview hand-over");
  assert.match(await plan.getByRole("alert").innerText(), /no-such-host.*CLUSTER_NOT_FOUND/s);
  assert.equal(await buttonIn(plan, "Start hand-over").isDisabled(), true);
});

test("a hand-over's originals are saved with the Secret values that its plan hides", async (t) => {
  const page = await newTab(t);
  await page.route("**/v1/kubefed/migrations", (route) => {
    const password = route.request().postDataJSON().showSecrets ? "horse" : "(hidden)";
    const migration = { objects: [], skipped: [], findings: [], manifests: [], extendedPolicies: [], variants: [] };
    return route.fulfill({
      json: {
        planId: "p",
        migration,
        originals: [{ kind: "FederatedSecret", metadata: { name: "db" }, spec: { password } }],
      },
    });
  });
  await visit(page, "migrate?from=kubefed&host=member1&namespace=shop");
  const plan = await openReview(page, "Preview hand-over");
  assert.match(await plan.innerText(), /it deletes 1 Federated object\s+FederatedSecret db/);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    buttonIn(plan, "Download the originals").click(),
  ]);
  assert.equal(
    await readFile(await download.path(), "utf8"),
    "kind: FederatedSecret\nmetadata:\n  name: db\nspec:\n  password: horse\n",
  );
  assert.equal(await buttonIn(plan, "Start hand-over").isDisabled(), true);
  await plan.getByLabel("I have saved the originals").check();
  assert.equal(await buttonIn(plan, "Start hand-over").isEnabled(), true);
});

test("an approval that a later edit stands in the way of leads to the cancellation", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  const { id } = await gateway("POST", "migrations", {
    clusters: ["member1"],
    namespace,
    all: true,
    requireApproval: true,
  });
  await visit(page, `job?id=${id}`);
  await jobReaches(page, `Migration of ${namespace}`, "Waiting");
  await member("member1", "PATCH", webPath(namespace), { spec: { minReadySeconds: 1 } });
  await openReview(page, "Approve…");
  await confirmReview(await openReview(page, "Cancel the job, to retry it afresh…"), "Cancel job");
  await jobReaches(page, `Migration of ${namespace}`, "Cancelled");
});
