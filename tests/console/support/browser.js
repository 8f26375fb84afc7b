import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after } from "node:test";
import { chromium } from "playwright-core";
import { PATIENCE_MS, setting } from "./environment.js";

/** @import {Locator, Page} from "playwright-core" */

/** @type {Promise<import("playwright-core").Browser> | undefined} */
let browser;
after(async () => (await browser)?.close());

function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const candidates = folders.flatMap((folder) => ["chromium", "chromium-browser"].map((it) => join(folder, it)));
  const found = process.env.CHROMIUM || candidates.find(existsSync);
  if (!found) throw new Error("There is no chromium on PATH. Install it, or set CHROMIUM.");
  return found;
}

/**
 * A tab of its own. The test fails if the page throws, breaks its content security policy or opens an alert.
 * @param {import("node:test").TestContext} t
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function newTab(t, options) {
  browser ??= chromium.launch({
    executablePath: findChromium(),
    args: ["--disable-gpu", "--disable-quic"],
    // People's browsers have this cache, and it keeps a page alive after the user has left it.
    ignoreDefaultArgs: ["--disable-back-forward-cache"],
  });
  const context = await (await browser).newContext({ viewport: { width: 1280, height: 800 }, ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("dialog", (dialog) => {
    faults.push(`a script opened a dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  page.on("console", (message) => message.text().startsWith("CSP violation") && faults.push(message.text()));
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (it) =>
      console.error(`CSP violation: ${it.violatedDirective} ${it.blockedURI}`),
    ),
  );
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  return page;
}

/**
 * Opens a view, by default as the administrator.
 * @param {Page} page
 * @param {string} view Such as `resources?type=pods`.
 * @param {string} [token]
 */
export async function visit(page, view, token = setting("CONSOLE_TOKEN")) {
  if (page.url() === "about:blank") {
    await page.goto(`${setting("CONSOLE_URL")}#token=${token}`);
    await page.getByRole("navigation", { name: "Main" }).waitFor();
  }
  await page.goto(`${setting("CONSOLE_URL")}#/${view}`);
}

/**
 * @param {Page | Locator} scope
 * @param {string} name
 */
export const buttonIn = (scope, name) => scope.getByRole("button", { name, exact: true });

/**
 * @param {Page | Locator} scope
 * @param {string} name
 */
export const regionIn = (scope, name) => scope.getByRole("region", { name, exact: true });

/**
 * Presses a button that opens a review, and returns the dialog once its dry run is over.
 * @param {Page} page
 * @param {string} name
 */
export async function openReview(page, name) {
  await buttonIn(page, name).click();
  const dialog = page.getByRole("dialog");
  await dialog.waitFor();
  await dialog.getByText("Trying it as a dry run").waitFor({ state: "detached" });
  return dialog;
}

/**
 * Sends a review's write, and waits until it has succeeded.
 * @param {Locator} dialog
 * @param {string} action
 */
export async function confirmReview(dialog, action) {
  assert.ok(await buttonIn(dialog, action).isEnabled(), await dialog.innerText());
  await buttonIn(dialog, action).click();
  await dialog.waitFor({ state: "detached" }).catch(async () => assert.fail(await dialog.innerText()));
}

/**
 * Waits until the job that the page shows is at rest, and requires it to be in this state.
 * @param {Page} page
 * @param {string} title The beginning of the job's.
 * @param {"Waiting" | "Succeeded" | "Cancelled" | "Failed"} state
 */
export async function jobReaches(page, title, state) {
  const job = page.getByRole("region", { name: title });
  await job
    .getByRole("status")
    .getByText(new RegExp(`^(${state}|Failed)$`))
    .waitFor();
  assert.equal(await job.getByRole("status").first().innerText(), state, await job.innerText());
}

/**
 * The text of each cell of each row of a table's body.
 * @param {Locator} table
 */
export async function cellsOf(table) {
  await table.waitFor();
  return table.evaluate((it) => [...it.tBodies[0].rows].map((row) => [...row.cells].map((cell) => cell.textContent)));
}

/**
 * The rows of the first table of differences in a review.
 * @param {Locator} dialog
 */
export const effectsIn = (dialog) => cellsOf(dialog.getByRole("list", { name: "Effects" }).getByRole("table").first());
