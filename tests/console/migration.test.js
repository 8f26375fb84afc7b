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
import { gateway, member, podsIn, unmanagedWeb, webPath } from "./support/fleet.js";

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

/** @type {(cluster: string, namespace: string) => Promise<boolean>} */
const isManaged = async (cluster, namespace) =>
  (await member(cluster, "GET", webPath(namespace))).metadata.labels?.["karmada.io/managed"] === "true";

/** @type {(page: import("playwright-core").Page, files: Record<string, string>) => Promise<void>} */
async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle((entries) => {
    const transfer = new DataTransfer();
    for (const [name, text] of entries) transfer.items.add(new File([text], name));
    return transfer;
  }, Object.entries(files));
  await page.getByText("Drop KubeFed files here").dispatchEvent("drop", { dataTransfer });
}

test("a migration is previewed, approved and rolled back, and no pod restarts", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {}, member2: { replicas: 2, image: "mirror.example.com/web:1" } });
  const inBoth = (ask) => Promise.all(["member1", "member2"].map((it) => ask(it, namespace)));
  const podUids = async () => (await inBoth(podsIn)).flat().map((it) => it.metadata.uid);
  const before = await podUids();
  assert.equal(before.length, 3);

  await visit(page, "migrate");
  await page.getByLabel("member1", { exact: true }).check();
  await page.getByLabel("member2", { exact: true }).check();
  await page.getByLabel("Namespace").fill(namespace);
  const plan = await openReview(page, "Preview migration");
  assert.deepEqual(await cellsOf(regionIn(plan, "Where the clusters differ").getByRole("table")), [
    ["/spec/template/spec/containers/0/image (registry)", "images.example.com", "mirror.example.com"],
    ["/spec/replicas", "1", "2"],
  ]);
  assert.match(await plan.getByRole("list", { name: "Findings" }).innerText(), /OVERRIDE_MASKS_EDITS/);
  assert.deepEqual((await gateway("GET", `resources/namespaces?search=${namespace}`)).items, []);
  await confirmReview(plan, "Start migration");

  await jobReaches(page, `Migration of ${namespace}`, "Waiting");
  assert.deepEqual(await inBoth(isManaged), [false, false]);
  const approval = await openReview(page, "Approve…");
  assert.match(await approval.innerText(), /The proof found no difference/);
  await confirmReview(approval, "Approve");
  await jobReaches(page, `Migration of ${namespace}`, "Succeeded");
  assert.equal(await page.getByRole("progressbar").getAttribute("aria-valuenow"), "100");
  await page.getByRole("list", { name: "Events" }).getByText("verify", { exact: true }).first().waitFor();
  assert.deepEqual(await inBoth(isManaged), [true, true]);

  await confirmReview(await openReview(page, "Roll back…"), "Roll back");
  await jobReaches(page, `Rollback of ${namespace}`, "Succeeded");
  assert.deepEqual(await inBoth(isManaged), [false, false]);
  assert.deepEqual(await podUids(), before);

  await visit(page, "jobs?kind=migration");
  assert.match(await page.getByRole("row", { name: namespace }).innerText(), /Succeeded/);
});

test("a lost answer starts no second job, and a waiting job is cancelled and retried", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  await visit(page, `migrate?clusters=member1&namespace=${namespace}`);
  const plan = await openReview(page, "Preview migration");
  const planned = await gateway("POST", "migrations", { clusters: ["member1"], namespace, all: true, dryRun: true });
  let isLost = false;
  await page.route("**/v1/migrations", async (route) => {
    // As if the first job had not begun yet, so that only the request's id can prevent a second.
    if (route.request().postDataJSON().dryRun) return route.fulfill({ json: planned });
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
  await visit(page, "migrate?clusters=member1&namespace=shop&objects=deploy/web&labels=env");
  await buttonIn(page, "Preview migration").click();
  assert.match(await page.getByRole("alert").innerText(), /by objects or by labels, not both/);
});

test("dropped KubeFed files are converted, compared and downloaded", async (t) => {
  const page = await newTab(t);
  await visit(page, "migrate?from=kubefed-files");
  await page.getByLabel("Renamed clusters").fill("west=member2");
  await drop(page, { "settings.json": FEDERATED_SETTINGS, "web.yaml": FEDERATED });
  const differences = regionIn(page, "Where the clusters differ");
  assert.deepEqual(await cellsOf(differences.getByRole("table")), [["/spec/replicas", "1", "7"]]);
  assert.match(await differences.innerText(), /Deployment shop\/web in member2/);
  assert.match(await page.getByRole("list", { name: "Findings" }).innerText(), /NAMESPACE_ASSUMED/);

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    buttonIn(page, "Download karmada.yaml").click(),
  ]);
  const saved = await readFile(await download.path(), "utf8");
  for (const kind of ["ConfigMap", "Deployment", "PropagationPolicy", "OverridePolicy"])
    assert.match(saved, new RegExp(`^kind: ${kind}$`, "m"));

  await drop(page, { "web.yaml": "kind: [" });
  assert.match(await page.getByRole("alert").innerText(), /INVALID_ARGUMENT/);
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
    const migration = { objects: [], skipped: [], findings: [], manifests: [], extendedPolicies: [] };
    return route.fulfill({
      json: { migration, originals: [{ kind: "FederatedSecret", metadata: { name: "db" }, spec: { password } }] },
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
});
