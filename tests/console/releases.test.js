import assert from "node:assert/strict";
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
import { editImage, gateway, imageIn, member, propagatedWeb, until, webPath } from "./support/fleet.js";

const MEMBERS = ["member1", "member2"];
const IMAGE_PATH = "spec.template.spec.containers[0].image";
const [V1, V2, V3] = [1, 2, 3].map((it) => `images.example.com/web:${it}`);

/** @param {string} namespace */
const images = (namespace) => Promise.all(MEMBERS.map((it) => imageIn(it, namespace)));

test("a pause holds an edit, shows it as pending, and resumes only what was shown", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, MEMBERS);
  await visit(page, "releases");
  await page.getByLabel("Namespace").fill(namespace);
  await page.getByLabel("Name", { exact: true }).fill("web");
  await page.getByLabel("Reason").fill("<b>release</b> & more");
  await page.getByLabel("Resume by itself after").fill("tomorrow");
  await buttonIn(page, "Preview pause").click();
  assert.match(await page.getByRole("alert").innerText(), /“Resume by itself after” must be a length of time/);
  await page.getByLabel("Resume by itself after").fill("3d");
  await confirmReview(await openReview(page, "Preview pause"), "Pause");
  await page.getByText("in 2d").waitFor();
  await page.getByText("Nothing is pending").waitFor();
  await page.getByText("<b>release</b> & more").waitFor();

  await editImage(namespace, V2);
  const resume = await openReview(page, "Preview resume");
  assert.deepEqual(await effectsIn(resume), [[IMAGE_PATH, V1, V2]]);

  await editImage(namespace, V3);
  await buttonIn(resume, "Resume").click();
  await resume.getByText("Things have changed since the preview").waitFor();
  assert.deepEqual(await effectsIn(resume), [[IMAGE_PATH, V1, V3]]);
  assert.deepEqual(await images(namespace), [V1, V1]);

  await confirmReview(resume, "Resume");
  await page.getByText("The members have the latest").waitFor();
  assert.deepEqual(await images(namespace), [V3, V3]);
  assert.deepEqual((await gateway("GET", `propagation/pauses?namespace=${namespace}`)).items, []);
});

test("a rollout needs its risk accepted, and then goes wave by wave", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, MEMBERS);
  await gateway("POST", "propagation/pause", { workload: { type: "deploy", namespace, name: "web" }, ttl: "1h" });
  await editImage(namespace, V2);
  await visit(page, "releases");
  const listed = regionIn(page, "Paused now").getByRole("row", { name: namespace });
  assert.match(await listed.innerText(), /2 changes/);
  await listed.getByRole("link").click();
  assert.deepEqual(await cellsOf(regionIn(page, "Pending").getByRole("table")), [[IMAGE_PATH, V1, V2]]);

  const form = regionIn(page, "Roll out in waves");
  await form.getByLabel("member1").selectOption("Wave 2");
  await form.getByLabel("member2").selectOption("Wave 1");
  const plan = await openReview(page, "Preview rollout");
  assert.equal(await buttonIn(plan, "Start rollout").isDisabled(), true);
  await plan.getByLabel("Accept PAUSE_EXPIRES").check();
  await confirmReview(plan, "Start rollout");

  await jobReaches(page, `Rollout of deploy ${namespace}/web`, "Waiting");
  assert.match(
    await page.getByRole("listitem", { name: "Wave 1" }).innerText(),
    /Succeeded.*member2.*1 of 1 object healthy/s,
  );
  assert.match(
    await page.getByRole("listitem", { name: "Wave 2" }).innerText(),
    /Pending.*member1.*0 of 1 object healthy/s,
  );
  assert.deepEqual(await images(namespace), [V1, V2]);

  const approval = await openReview(page, "Approve…");
  assert.match(await approval.innerText(), /releases the change to member1\./);
  assert.deepEqual(await effectsIn(approval), [[IMAGE_PATH, V1, V2]]);
  await confirmReview(approval, "Approve");
  await jobReaches(page, `Rollout of deploy ${namespace}/web`, "Succeeded");
  assert.deepEqual(await images(namespace), [V2, V2]);
});

test("an approval names every cluster up to the next approval, and what they get", async (t) => {
  const page = await newTab(t);
  const members = [...MEMBERS, "member3"];
  const namespace = await propagatedWeb(t, members);
  const workload = { type: "deploy", namespace, name: "web" };
  await gateway("POST", "propagation/pause", { workload });
  await editImage(namespace, V2);
  const waves = members.map((it) => ({ clusters: [it], requireApproval: it === "member1" }));
  const { id } = await gateway("POST", "rollouts", { workload, waves });
  await visit(page, `job?id=${id}`);
  await jobReaches(page, `Rollout of deploy ${namespace}/web`, "Waiting");
  const approval = await openReview(page, "Approve…");
  assert.match(await approval.innerText(), /releases the change to member2, member3\./);
  assert.deepEqual(await effectsIn(approval), [[IMAGE_PATH, V1, V2]]);
  await confirmReview(approval, "Approve");
  await jobReaches(page, `Rollout of deploy ${namespace}/web`, "Succeeded");
  assert.equal(await imageIn("member3", namespace), V2);
});

test("a resume that never arrived is checked again before it is repeated", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, MEMBERS);
  const workload = { type: "deploy", namespace, name: "web" };
  const { pause } = await gateway("POST", "propagation/pause", { workload });
  await editImage(namespace, V2);
  await visit(page, `pause?id=${pause.id}`);
  const resume = await openReview(page, "Preview resume");
  await page.route("**/v1/propagation/resume", (route) =>
    route.request().postDataJSON().dryRun ? route.continue() : route.abort(),
  );
  await buttonIn(resume, "Resume").click();
  await resume.getByText("It may have taken effect all the same.").waitFor();

  await page.unroute("**/v1/propagation/resume");
  await editImage(namespace, V3);
  await buttonIn(resume, "Resume").click();
  await resume.getByText("Nothing was changed this time").waitFor();
  assert.deepEqual(await images(namespace), [V1, V1]);
  await confirmReview(resume, "Resume");
  assert.deepEqual(await images(namespace), [V3, V3]);
});

test("a resume whose pause someone has replaced meanwhile says so, and claims nothing", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, MEMBERS);
  const workload = { type: "deploy", namespace, name: "web" };
  const { pause } = await gateway("POST", "propagation/pause", { workload });
  await visit(page, `pause?id=${pause.id}`);
  const resume = await openReview(page, "Preview resume");
  await gateway("POST", "propagation/resume", { workload });
  await gateway("POST", "propagation/pause", { workload });
  await editImage(namespace, V2);
  await buttonIn(resume, "Resume").click();
  await resume.getByText("Someone has lifted this pause already").waitFor();
  assert.equal(await buttonIn(resume, "Resume").isDisabled(), true);
  assert.deepEqual(await images(namespace), [V1, V1]);
});

test("an edit during a rollout shows in its approval; it goes on with that fix, and is undone", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, MEMBERS);
  const title = `Rollout of deploy ${namespace}/web`;
  const { pause } = await gateway("POST", "propagation/pause", {
    workload: { type: "deploy", namespace, name: "web" },
  });
  await editImage(namespace, V2);
  const { id } = await gateway("POST", "rollouts", { pauseId: pause.id, requireApproval: true });
  await visit(page, `job?id=${id}`);
  await jobReaches(page, title, "Waiting");
  assert.match(
    await page.getByRole("link", { name: "This pause" }).getAttribute("href"),
    new RegExp(`^#/pause\\?id=${pause.id}`),
  );
  const fix = { spec: { template: { spec: { containers: [{ name: "main", image: V3 }] } } } };
  await gateway("PATCH", `resources/deploy/web?namespace=${namespace}&accept=BREACHES_JOB`, fix);
  await until("the fix to reach the first wave", async () => (await imageIn("member1", namespace)) === V3);
  const approval = await openReview(page, "Approve…");
  await approval.getByLabel("Accept TEMPLATE_CHANGED").waitFor();
  assert.equal(await buttonIn(approval, "Approve").isDisabled(), true);
  await buttonIn(approval, "Close").click();

  await confirmReview(await openReview(page, "Cancel job…"), "Cancel job");
  await jobReaches(page, title, "Cancelled");
  const onwards = await openReview(page, "Go on…");
  await onwards.getByLabel("Accept TEMPLATE_CHANGED").check();
  await confirmReview(onwards, "Go on");
  await jobReaches(page, title, "Waiting");
  await confirmReview(await openReview(page, "Approve…"), "Approve");
  await jobReaches(page, title, "Succeeded");
  assert.deepEqual(await images(namespace), [V3, V3]);

  const undo = await openReview(page, "Undo…");
  assert.deepEqual(await effectsIn(undo), [[IMAGE_PATH, V3, V1]]);
  await confirmReview(undo, "Undo");
  await jobReaches(page, "Revert of", "Succeeded");
  assert.deepEqual(await images(namespace), [V1, V1]);
});

test("a paused copy that has gone from its member is not listed there with replicas", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, ["member1"]);
  await gateway("POST", "propagation/pause", { workload: { type: "deploy", namespace, name: "web" } });
  await member("member1", "DELETE", webPath(namespace));
  await visit(page, "failover?cluster=member1");
  const more = regionIn(page, "Placed here").getByRole("button", { name: "Show more" });
  await regionIn(page, "Placed here").waitFor();
  while (await more.isVisible()) await more.click();
  await page.getByRole("row", { name: namespace }).getByText("None until the resume").waitFor();
});
