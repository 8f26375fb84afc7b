// An adopted app's life, from its page.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import {
  buttonIn,
  cellsOf,
  confirmReview,
  effectsIn,
  jobReaches,
  newTab,
  openReview,
  regionIn,
  visit,
} from "./support/browser.js";
import { ON_REAL_KARMADA } from "./support/environment.js";
import {
  adoptedWeb,
  available,
  deployment,
  gateway,
  imageIn,
  isManaged,
  member,
  podsIn,
  propagatedWeb,
  until,
  webPath,
} from "./support/fleet.js";

const IMAGE = "spec.template.spec.containers[0].image";
const TWINS = { member1: {}, member2: { image: "mirror.example.com/web:1" } };

const visitApp = (page, namespace) => visit(page, `app?type=deploy&namespace=${namespace}&name=web`);

/** Waits until the member's Deployment passes the check. */
const arrives = (cluster, namespace, check) =>
  until(`the change in ${cluster}`, async () => check((await member(cluster, "GET", webPath(namespace))).spec));

test("an app is edited, given a value in one cluster, stopped, restarted, exported and released", async (t) => {
  const page = await newTab(t);
  const namespace = await adoptedWeb(t, TWINS);
  await visit(page, `apps?namespace=${namespace}`);
  await page.getByRole("link", { name: "web", exact: true }).click();
  const copies = await cellsOf(page.getByRole("table", { name: "Copies" }));
  assert.deepEqual(
    copies.map(([cluster, , , ready]) => [cluster, ready]),
    [
      ["member1", "1 of 1"],
      ["member2", "1 of 1"],
    ],
  );
  const ownValues = regionIn(page, "Each cluster's own values");
  assert.deepEqual(await cellsOf(ownValues.getByRole("table")), [
    [IMAGE, "images.example.com/web:1", "mirror.example.com/web:1"],
  ]);
  await regionIn(page, "History")
    .getByRole("link", { name: `Migration of ${namespace}` })
    .waitFor();

  await buttonIn(page, "Edit…").click();
  const text = page.getByLabel("Template");
  await text.fill(
    (await text.inputValue()).replace("image: images.example.com/web:1", "image: images.example.com/web:2"),
  );
  await buttonIn(page, "Scale…").click();
  await buttonIn(page, "Edit…").click();
  const edit = await openReview(page, "Preview edit");
  assert.match(
    await edit.innerText(),
    /member1\s+Restarts pods.*images\.example\.com\/web:2.*member2\s+Restarts pods.*mirror\.example\.com\/web:2/s,
  );
  await confirmReview(edit, "Save");
  await until("the edit", async () => (await imageIn("member2", namespace)) === "mirror.example.com/web:2");
  await regionIn(page, "Edits through the gateway").getByText(IMAGE).waitFor();

  await buttonIn(page, "Set a value in one cluster…").click();
  await page.getByLabel("Cluster", { exact: true }).selectOption("member2");
  await page.getByLabel("What", { exact: true }).selectOption("Environment variable");
  await page.getByLabel("Variable").fill("REGION");
  await page.getByLabel("Value", { exact: true }).fill("no: #west");
  await page.getByRole("link", { name: "YAML" }).click();
  await page.getByRole("group", { name: "YAML" }).waitFor();
  await page.goBack();
  const value = await openReview(page, "Preview change");
  assert.doesNotMatch(await regionIn(value, "Effect on each member").innerText(), /member1/);
  await confirmReview(value, "Save");
  await arrives("member2", namespace, ({ template }) => template.spec.containers[0].env?.[0].value === "no: #west");
  await ownValues.getByText("name: REGION").waitFor();
  await regionIn(page, "Edits through the gateway").getByText("In member2").waitFor();

  for (const count of [0, 2]) {
    await buttonIn(page, "Scale…").click();
    await page.getByLabel("Replicas").fill(String(count));
    const scale = await openReview(page, "Preview scaling");
    assert.deepEqual((await effectsIn(scale)).find(([field]) => field === "spec.replicas")?.[2], String(count));
    await confirmReview(scale, "Scale");
    for (const cluster of Object.keys(TWINS)) await arrives(cluster, namespace, ({ replicas }) => replicas === count);
  }

  await confirmReview(await openReview(page, "Restart…"), "Restart");
  for (const cluster of Object.keys(TWINS))
    await arrives(
      cluster,
      namespace,
      ({ template }) => template.metadata.annotations?.["kubectl.kubernetes.io/restartedAt"],
    );

  await buttonIn(page, "Export…").click();
  const [download] = await Promise.all([page.waitForEvent("download"), buttonIn(page, "Download").click()]);
  assert.match(await readFile(await download.path(), "utf8"), /kind: OverridePolicy.*REGION.*\nkind: Deployment/s);

  await confirmReview(await openReview(page, "Release…"), "Release");
  await jobReaches(page, `Rollback of ${namespace}`, "Succeeded");
  assert.deepEqual(
    [await isManaged("member2", namespace), await imageIn("member2", namespace)],
    [false, "mirror.example.com/web:2"],
  );
});

test("an edit never undoes someone else's, a pause shows on the page, and a deletion takes the copies", async (t) => {
  const page = await newTab(t);
  const namespace = await adoptedWeb(t, { member1: {} });
  await visitApp(page, namespace);
  await buttonIn(page, "Edit…").click();
  await gateway("PATCH", `resources/deploy/web?namespace=${namespace}`, { spec: { minReadySeconds: 1 } });
  const edit = await openReview(page, "Preview edit");
  assert.match(await edit.getByRole("alert").innerText(), /Someone has changed it since you began/);
  await buttonIn(edit, "Close").click();
  await buttonIn(page, "Load the latest").click();
  await until("the latest text", async () =>
    (await page.getByLabel("Template").inputValue()).includes("minReadySeconds: 1"),
  );
  await arrives("member1", namespace, ({ minReadySeconds }) => minReadySeconds === 1);

  await buttonIn(page, "Pause…").click();
  await confirmReview(await openReview(page, "Preview pause"), "Pause");
  await page.getByRole("link", { name: `${namespace}/web` }).click();
  await page.getByRole("link", { name: "See what is pending, or resume" }).click();
  await confirmReview(await openReview(page, "Preview resume"), "Resume");

  await visitApp(page, namespace);
  await buttonIn(page, "Delete…").click();
  const deletion = await openReview(page, "Preview deletion");
  assert.match(await regionIn(deletion, "Effect on each member").innerText(), /Deleted\s+Deployment .*\/web\s+member1/);
  await deletion.getByLabel("Type web to confirm").fill("web");
  await confirmReview(deletion, "Delete");
  await jobReaches(page, `Deletion of ${namespace}/web`, "Succeeded");
  assert.equal(await member("member1", "GET", webPath(namespace)), undefined);
});

test("the fleet opens with what is wrong, and leads to it", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, ["member1"]);
  const overrideRules = [
    { overriders: { plaintext: [{ path: "/spec/absent/field", operator: "replace", value: 1 }] } },
  ];
  await visit(page, `fleet?namespace=${namespace}`);
  await regionIn(page, "What is wrong now").getByText("Nothing is wrong", { exact: true }).waitFor();
  await gateway("POST", "resources?accept=OVERRIDE_FAILS", {
    apiVersion: "policy.karmada.io/v1alpha1",
    kind: "OverridePolicy",
    metadata: { name: "broken", namespace },
    spec: { resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment", name: "web" }], overrideRules },
  });
  await until("the problem", async () => (await gateway("GET", `health?namespace=${namespace}`)).items.length);
  await page.reload();
  await page
    .getByRole("listitem")
    .filter({ hasText: "OVERRIDE_FAILS" })
    .getByRole("link", { name: "Open web" })
    .click();
  assert.match((await cellsOf(page.getByRole("table", { name: "Copies" })))[0].join(), /^member1,Failing.*broken/);
});

/** Opens the review of a move from member1 to member2. */
async function previewMove(page, namespace) {
  await visitApp(page, namespace);
  await buttonIn(page, "Move…").click();
  await page.getByRole("group", { name: "From" }).getByLabel("member1").check();
  await page.getByRole("group", { name: "To", exact: true }).getByLabel("member2").check();
  return openReview(page, "Preview move");
}

const BEFORE_AND_AFTER = [
  ["member1", "2", "Not there"],
  ["member2", "Not there", "2"],
];

test("a move and a drain show the placement before and after", async (t) => {
  const page = await newTab(t);
  const namespace = await adoptedWeb(t, { member1: { replicas: 2 } });
  const move = await previewMove(page, namespace);
  assert.deepEqual(await cellsOf(move.getByRole("table", { name: "Replicas of web" })), BEFORE_AND_AFTER);
  await buttonIn(move, "Close").click();
  await page.getByLabel("Stop the source first").check();
  assert.equal(await page.getByLabel("It stays down until then").isChecked(), false);
  await visit(page, "failover?cluster=member1&tab=drain");
  await page.getByRole("group", { name: "To", exact: true }).getByLabel("member2").check();
  await page.getByLabel("Only these namespaces").fill(namespace);
  const drain = await openReview(page, "Preview drain");
  assert.deepEqual(await cellsOf(drain.getByRole("table", { name: "Replicas of web" })), BEFORE_AND_AFTER);
});

/** Waits until the chart's legend has these counts. */
const chartShows = (page, counts) =>
  until(
    `the chart to show ${counts}`,
    async () =>
      (await page.getByRole("list", { name: "Ready pods now" }).getByRole("listitem").allInnerTexts()).join(", ") ===
      counts,
  );

test("the chart of a job counts the members' ready pods", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, ["member1"]);
  const object = { apiVersion: "apps/v1", kind: "Deployment", namespace, name: "web" };
  const job = {
    id: "j",
    kind: "move",
    state: "running",
    caller: "a",
    namespace,
    clusters: ["member1", "member2"],
    steps: [],
    createdAt: new Date().toISOString(),
    objects: [{ object, cluster: "member1", state: "moving", message: "" }],
  };
  await page.route("**/v1/jobs/j", (route) => route.fulfill({ json: job }));
  await visit(page, "job?id=j");
  await chartShows(page, "member1 1, member2 0, In all 1");
  await member(
    "member2",
    "POST",
    `/apis/apps/v1/namespaces/${namespace}/deployments`,
    deployment(namespace, { replicas: 3 }),
  );
  await available("member2", namespace);
  await chartShows(page, "member1 1, member2 3, In all 4");
  assert.match(await page.locator(".chart path.series-1").getAttribute("d"), /^M0 100h0.*V25$/);
});

test("a move waits while both sides run, is approved, and is brought back", ON_REAL_KARMADA, async (t) => {
  const page = await newTab(t);
  const namespace = await adoptedWeb(t, { member1: { replicas: 2 } });
  t.after(() => member("member2", "DELETE", `/api/v1/namespaces/${namespace}`));
  await confirmReview(await previewMove(page, namespace), "Start move");
  await jobReaches(page, "Move of", "Waiting");
  await chartShows(page, "member1 2, member2 2, In all 4");
  await confirmReview(await openReview(page, "Approve…"), "Approve");
  await jobReaches(page, "Move of", "Succeeded");
  await chartShows(page, "member1 0, member2 2, In all 2");

  const back = await openReview(page, "Bring back…");
  assert.deepEqual(await cellsOf(back.getByRole("table", { name: "Replicas of web" })), [
    ["member1", "Not there", "2"],
    ["member2", "2", "Not there"],
  ]);
  const [replanned] = await Promise.all([
    page.waitForResponse("**/rollback"),
    back.getByLabel("Stop the source first").check(),
  ]);
  assert.deepEqual([replanned.ok(), replanned.request().postDataJSON()], [true, { stopFirst: true, dryRun: true }]);
  await back.getByLabel("Stop the source first").uncheck();
  await back.getByRole("table", { name: "Replicas of web" }).waitFor();
  await confirmReview(back, "Bring back");
  await jobReaches(page, "Failback of", "Succeeded");
  assert.equal((await podsIn("member1", namespace)).filter(({ metadata }) => !metadata.deletionTimestamp).length, 2);
  assert.equal(await member("member2", "GET", webPath(namespace)), undefined);
});

test("suspended scheduling is released from the app's page", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, ["member1"]);
  await gateway("POST", "propagation/scheduling", {
    workload: { type: "deploy", namespace, name: "web" },
    suspended: true,
  });
  await visitApp(page, namespace);
  await confirmReview(await openReview(page, "Release scheduling…"), "Release scheduling");
  assert.deepEqual((await gateway("GET", `propagation/scheduling?namespace=${namespace}`)).items, []);
});
