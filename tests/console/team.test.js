// The console of someone who has the operator's role in one namespace of member1 and member2.

import assert from "node:assert/strict";
import { test } from "node:test";
import { buttonIn, confirmReview, jobReaches, newTab, openReview, regionIn, visit } from "./support/browser.js";
import { setting } from "./support/environment.js";
import { available, deployment, editImage, imageIn, isManaged, member } from "./support/fleet.js";

const open = (page, section) =>
  page.getByRole("navigation", { name: "Main" }).getByRole("link", { name: section }).click();

test("a team names its namespace once, and adopts, pauses and resumes with no refusal", async (t) => {
  const namespace = setting("CONSOLE_TEAM_NAMESPACE");
  await member("member1", "POST", `/apis/apps/v1/namespaces/${namespace}/deployments`, deployment(namespace));
  await available("member1", namespace);
  const page = await newTab(t);
  const denied = [];
  page.on("response", (response) => response.status() === 403 && denied.push(response.url()));
  await visit(page, "fleet", setting("CONSOLE_TEAM_TOKEN"));
  await page.getByLabel("Namespace", { exact: true }).fill("misspelt");
  await buttonIn(page, "Open").click();
  assert.match(await page.getByRole("alert").innerText(), /Check its spelling/);
  await page.getByLabel("Namespace", { exact: true }).fill(namespace);
  await buttonIn(page, "Open").click();
  await regionIn(page, "What is wrong now").getByText("Nothing is wrong", { exact: true }).waitFor();
  assert.deepEqual(await page.getByRole("navigation", { name: "Main" }).getByRole("link").allInnerTexts(), [
    "Fleet",
    "Apps",
    "Resources",
    "Migrate",
    "Releases",
    "Jobs",
  ]);

  await page.reload();
  await open(page, "Resources");
  await page.getByText("1 object", { exact: true }).waitFor();
  assert.doesNotMatch(await page.getByRole("main").innerText(), /failing/);

  await open(page, "Migrate");
  await page.getByLabel(`Deployment ${namespace}/web`).check();
  await page.getByLabel("Someone else must approve it").check();
  await Promise.all([page.waitForResponse(/inventory/), buttonIn(page, "Look again").click()]);
  await confirmReview(await openReview(page, "Preview adoption"), "Start migration");
  await page.getByText("Waiting for someone else's approval").waitFor();
  assert.equal(await buttonIn(page, "Approve…").count(), 0);
  assert.equal(await page.getByText(/jobs? to approve/).count(), 0);

  const second = await newTab(t);
  await visit(second, "resources");
  await second.getByRole("link", { name: /jobs? to approve/ }).waitFor();
  await second.goto(page.url());
  await confirmReview(await openReview(second, "Approve…"), "Approve");
  await jobReaches(page, `Migration of ${namespace}`, "Succeeded");
  assert.equal(await isManaged("member1", namespace), true);

  await page
    .getByRole("link", { name: `${namespace}/web`, exact: true })
    .first()
    .click();
  await regionIn(page, "History").getByText("approved by").waitFor();
  await buttonIn(page, "Pause…").click();
  await confirmReview(await openReview(page, "Preview pause"), "Pause");
  await editImage(namespace, "images.example.com/web:2");
  await open(page, "Releases");
  await page.getByRole("table", { name: "Pauses" }).getByRole("link").click();
  await confirmReview(await openReview(page, "Preview resume"), "Resume");
  assert.equal(await imageIn("member1", namespace), "images.example.com/web:2");

  await visit(page, `object?type=deploy&namespace=${namespace}&name=web&tab=trace`);
  assert.match(await page.getByRole("list", { name: "On the control plane" }).innerText(), /ResourceBinding/);
  assert.deepEqual(denied, []);
});
