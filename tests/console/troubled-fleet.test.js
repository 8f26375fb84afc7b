// Fleets that are large or failing, with the API faked.

import assert from "node:assert/strict";
import { test } from "node:test";
import { buttonIn, newTab, regionIn, visit } from "./support/browser.js";
import { clusterEvent, fakeWatch, POD_COLUMNS, podEvent } from "./support/fake-watch.js";

/** @import {Page} from "playwright-core" */

/** @type {(page: Page, position: number) => import("playwright-core").Locator} */
const rowAt = (page, position) => page.locator(`[role=row][aria-rowindex="${position + 1}"]`);

/** @type {(page: Page, position: number) => Promise<string>} */
const nameAt = (page, position) => rowAt(page, position).getByRole("link").textContent();

test("20,000 rows are scrolled, sorted, searched and kept live in a small page", async (t) => {
  const page = await newTab(t);
  const nextStream = await fakeWatch(t, page);
  await visit(page, "resources");
  const stream = await nextStream();
  const podName = (index) => `pod-${String(index).padStart(5, "0")}`;
  // 7 shares no factor with 20,000, so every pod has another count of restarts.
  const pods = Array.from({ length: 20_000 }, (_, index) =>
    podEvent("added", "east", podName(index), (index * 7) % 20_000),
  );
  stream.send([
    clusterEvent("joined", "east"),
    POD_COLUMNS,
    ...pods.reverse(),
    clusterEvent("synced", "east"),
    { type: "ready" },
  ]);
  await page.getByText("20,000 objects", { exact: true }).waitFor();
  const assertSmall = async () => assert.ok((await page.getByRole("row").count()) < 50);
  assert.equal(await nameAt(page, 1), "pod-00000");
  await assertSmall();

  await page.getByRole("grid").evaluate((it) => (it.scrollTop = 10_000 * it.querySelector("[role=row]").offsetHeight));
  assert.equal(await nameAt(page, 10_001), "pod-10000");
  const [head, first] = [await rowAt(page, 0).boundingBox(), await rowAt(page, 10_001).boundingBox()];
  assert.equal(first.y, head.y + head.height);
  await page.getByRole("grid").press("End");
  assert.equal(await nameAt(page, 20_000), "pod-19999");
  await assertSmall();

  await buttonIn(page, "Restarts").click();
  await buttonIn(page, "Restarts").click();
  assert.equal(await nameAt(page, 1), "pod-02857");
  stream.send([podEvent("modified", "east", "pod-00001", 100_000), podEvent("deleted", "east", "pod-02857")]);
  await page.getByText("19,999 objects", { exact: true }).waitFor();
  assert.deepEqual([await nameAt(page, 1), await nameAt(page, 2)], ["pod-00001", "pod-05714"]);

  await page.keyboard.press("/");
  await page.keyboard.type("EAST pod-1234");
  await page.getByText("10 of 19,999 objects").waitFor();
  assert.equal(await nameAt(page, 1), "pod-12349");
  assert.equal(new URL(page.url()).hash, "#/resources?sort=-Restarts&search=EAST+pod-1234");
});

test("times advance, a search keeps to what is shown, and Back finds the same rows", async (t) => {
  const page = await newTab(t);
  await page.clock.install();
  const nextStream = await fakeWatch(t, page);
  const columns = [...POD_COLUMNS.columns, { name: "Node", type: "string", priority: 1 }];
  const pods = Array.from({ length: 200 }, (_, index) => podEvent("added", "east", `db-${index + 1}`, 1));
  pods.forEach(({ item }, index) =>
    Object.assign(item, { managed: index === 6, cells: [...item.cells, "hidden-node"] }),
  );
  pods[6].item.cells[2] = "1 (10s ago)";
  const denied = clusterEvent("lost", "west", { reason: "FORBIDDEN", message: "no" });
  const snapshot = [{ type: "columns", columns }, ...pods, clusterEvent("synced", "east"), denied, { type: "ready" }];
  await visit(page, "resources");
  (await nextStream()).send(snapshot);
  await page.getByText("west: no access").waitFor();
  assert.deepEqual([await nameAt(page, 2), await nameAt(page, 10)], ["db-2", "db-10"]);
  await page.clock.fastForward(10_000);
  await rowAt(page, 7)
    .getByText(/1 \([2-9]\ds ago\)/)
    .waitFor();

  for (const [search, count] of [
    ["hidden-node", "0 of"],
    ["yes", "1 of"],
    ["db-1", "111 of"],
  ]) {
    await page.getByLabel("Search").fill(search);
    await page.getByText(`${count} 200 objects`).waitFor();
  }
  await page.getByRole("grid").evaluate((grid) => (grid.scrollTop = 2000));
  await rowAt(page, 60).getByRole("link").click();
  await page.getByRole("link", { name: "Describe" }).waitFor();
  await page.goBack();
  (await nextStream()).send(snapshot);
  await page.waitForFunction(() => document.querySelector("[role=grid]").scrollTop === 2000);
  assert.equal(await page.getByLabel("Search").inputValue(), "db-1");
});

test("a stream that never answers is tried again, and a hidden tab gives its connection up", async (t) => {
  const page = await newTab(t);
  await page.clock.install();
  const nextStream = await fakeWatch(t, page);
  await page.route("**/v1/watch/**", () => {}, { times: 1 });
  await Promise.all([page.waitForRequest("**/v1/watch/**"), visit(page, "resources")]);
  await page.clock.fastForward(21_000);
  const first = await nextStream();
  const snapshot = (name) => [
    POD_COLUMNS,
    podEvent("added", "east", name),
    clusterEvent("synced", "east"),
    { type: "ready" },
  ];
  first.send(snapshot("a"));
  await page.getByText("east live").waitFor();

  const setHidden = (value) =>
    page.evaluate((hidden) => {
      Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await setHidden(true);
  await first.closed;
  await setHidden(false);
  (await nextStream()).send(snapshot("b"));
  await page.getByRole("link", { name: "b", exact: true }).waitFor();
});

test("a lost cluster and a broken stream mark their rows as stale until they recover", async (t) => {
  const page = await newTab(t);
  const nextStream = await fakeWatch(t, page);
  await visit(page, "resources");
  const staleRows = () => page.getByRole("row", { name: "stale" }).getByRole("link").allTextContents();
  const first = await nextStream();
  const synced = [clusterEvent("synced", "east"), clusterEvent("synced", "west"), { type: "ready" }];
  first.send([POD_COLUMNS, podEvent("added", "east", "a"), podEvent("added", "west", "b"), ...synced]);
  first.send([clusterEvent("lost", "west", { reason: "UNREACHABLE", message: "connection refused" })]);
  await page.getByText("west: connection refused UNREACHABLE").waitFor();
  assert.deepEqual(await staleRows(), ["b"]);
  first.send([clusterEvent("synced", "west")]);
  await page.getByText("west live").waitFor();
  assert.deepEqual(await staleRows(), []);

  first.cut();
  await page.getByText("These rows are out of date").waitFor();
  assert.deepEqual(await staleRows(), ["a", "b"]);
  const second = await nextStream();
  second.send([POD_COLUMNS, podEvent("added", "east", "c"), ...synced]);
  await page.getByText("1 object", { exact: true }).waitFor();
  assert.deepEqual([await nameAt(page, 1), await staleRows()], ["c", []]);

  second.fail({ title: "Forbidden", status: 403, reason: "FORBIDDEN", detail: "you may no longer watch pods" });
  assert.match(await page.getByRole("alert").innerText(), /You may no longer watch pods/);
  await buttonIn(page, "Try again").click();
  (await nextStream()).send([POD_COLUMNS, ...synced]);
  await page.getByText("No pods here").waitFor();
});

test("a stream that goes silent is not shown as live", async (t) => {
  const page = await newTab(t);
  await page.clock.install();
  const nextStream = await fakeWatch(t, page);
  await visit(page, "resources");
  (await nextStream()).send([
    POD_COLUMNS,
    podEvent("added", "east", "a"),
    clusterEvent("synced", "east"),
    { type: "ready" },
  ]);
  await page.getByText("east live").waitFor();
  await page.clock.fastForward(21_000);
  assert.match(await page.getByRole("alert").innerText(), /out of date.*gone silent/s);
});

test("the fleet puts a failing cluster first, and admits when it is out of date", async (t) => {
  const page = await newTab(t);
  await page.clock.install();
  let isDown = false;
  await page.route("**/v1/clusters", async (route) => {
    if (isDown)
      return route.fulfill({
        status: 503,
        json: { status: 503, reason: "UNREACHABLE", detail: "the control plane is down" },
      });
    const { items } = await (await route.fetch()).json();
    const healthy = items.find((it) => it.name === "member1");
    return route.fulfill({
      json: { items: [healthy, { ...healthy, name: "zulu", ready: false, message: "cluster is not reachable" }] },
    });
  });
  await visit(page, "fleet");
  assert.match(
    await regionIn(page, "zulu").innerText(),
    /Not ready.*cluster is not reachable.*No CPU or memory figures/s,
  );
  assert.equal(await page.locator(".cluster").getByRole("heading").first().innerText(), "zulu");
  await page.getByText("1 of 2", { exact: true }).waitFor();

  isDown = true;
  await page.clock.fastForward(10_000);
  assert.match(await page.getByRole("alert").innerText(), /out of date.*the control plane is down/s);
  assert.equal(await regionIn(page, "zulu").isVisible(), true);
});

test("no view is wider than a phone", async (t) => {
  const page = await newTab(t, { viewport: { width: 375, height: 700 }, colorScheme: "dark" });
  for (const view of [
    "fleet",
    "apps",
    "resources",
    "migrate",
    "releases",
    "failover",
    "join",
    "taint-policies",
    "jobs",
    "audit",
  ]) {
    await visit(page, view);
    await page.waitForFunction(() => document.querySelector("h1") && !document.querySelector(".loading"));
    assert.deepEqual(await page.getByRole("alert").allInnerTexts(), [], view);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, view);
  }
});

test("a read that hangs is given up, so that the view admits to being out of date", async (t) => {
  const page = await newTab(t);
  await page.clock.install();
  await visit(page, "fleet");
  await regionIn(page, "member1").waitFor();
  await page.route("**/v1/clusters", () => {});
  await Promise.all([page.waitForRequest("**/v1/clusters"), page.clock.fastForward(10_000)]);
  await page.clock.fastForward(61_000);
  await page.getByText("This is out of date").first().waitFor();
});
