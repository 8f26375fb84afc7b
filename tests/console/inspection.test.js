import assert from "node:assert/strict";
import { test } from "node:test";
import { buttonIn, cellsOf, newTab, regionIn, visit } from "./support/browser.js";
import { gateway, member, podsIn, propagatedWeb, tryGateway, unmanagedWeb, until, webPath } from "./support/fleet.js";

const MARKUP = `<img src=x onerror="alert(1)"><script>alert(2)</script><a href="javascript:alert(3)">&amp;</a>`;
const LOG = "log.stand-in.invalid/main";

test("an annotation and a log full of HTML stay text, and the log is followed", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: { annotations: { note: MARKUP, [LOG]: `${MARKUP}\n` } } });
  const [{ metadata }] = await podsIn("member1", namespace);
  const injected = page.locator("main").locator("img, script, a[href^=javascript]");
  await visit(page, `resources?namespace=${namespace}`);
  await page.getByRole("link", { name: metadata.name }).click();
  await regionIn(page, "Annotations").waitFor();
  assert.ok((await regionIn(page, "Annotations").getByRole("definition").allTextContents()).includes(MARKUP));
  assert.equal(await injected.count(), 0);

  await page.getByRole("link", { name: "YAML" }).click();
  assert.ok((await page.getByRole("group", { name: "YAML" }).innerText()).includes(`note: ${JSON.stringify(MARKUP)}`));

  await page.getByRole("link", { name: "Logs" }).click();
  await page.getByRole("log").getByText(MARKUP).waitFor();
  const appended = { metadata: { annotations: { [LOG]: `${MARKUP}\nsecond line\n` } } };
  await member("member1", "PATCH", `/api/v1/namespaces/${namespace}/pods/${metadata.name}`, appended);
  await page.getByRole("log").getByText("second line").waitFor();
  assert.equal(await page.getByRole("log").innerText(), `${MARKUP}\nsecond line`);
  assert.equal(await injected.count(), 0);
  await page.getByLabel("Filter lines").fill("SECOND");
  assert.equal(await page.getByRole("log").innerText(), "second line");
});

test("a log follows on after a filter, and offers the pod that has replaced its own", async (t) => {
  const page = await newTab(t);
  const lines = Array.from({ length: 200 }, (_, index) => `line ${index}\n`).join("");
  const namespace = await unmanagedWeb(t, { member1: { annotations: { [LOG]: lines } } });
  const [{ metadata }] = await podsIn("member1", namespace);
  const pod = `/api/v1/namespaces/${namespace}/pods/${metadata.name}`;
  await visit(page, `object?type=pods&cluster=member1&namespace=${namespace}&name=${metadata.name}&tab=logs`);
  const log = page.getByRole("log");
  await log.getByText("line 199").waitFor();
  for (const filter of ["line 7", ""]) await page.getByLabel("Filter lines").fill(filter);
  await member("member1", "PATCH", pod, { metadata: { annotations: { [LOG]: `${lines}the newest\n` } } });
  await log.getByText("the newest").waitFor();
  assert.ok(await log.evaluate((box) => box.scrollHeight - box.scrollTop - box.clientHeight < 2));

  await member("member1", "DELETE", pod);
  const successor = await until("a new pod", async () =>
    (await podsIn("member1", namespace)).find(
      (other) => other.metadata.name !== metadata.name && other.status.phase === "Running",
    ),
  );
  await buttonIn(page, `Follow ${successor.metadata.name}`).click();
  await page.getByRole("heading", { name: successor.metadata.name }).waitFor();
  await log.getByText("line 199").waitFor();
});

test("a pod shows its containers' limits and last state, and YAML stays current until its object is deleted", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  const [{ metadata }] = await podsIn("member1", namespace);
  await page.route("**/pods/*/describe?*", async (route) => {
    const json = await (await route.fetch()).json();
    json.object.spec.containers[0].resources = { requests: { memory: "64Mi" }, limits: { memory: "128Mi" } };
    json.object.status.containerStatuses[0].lastState = { terminated: { reason: "OOMKilled", exitCode: 137 } };
    await route.fulfill({ json });
  });
  await until(
    "the pod to be measured",
    async () =>
      (await gateway("GET", `top/pods?operationScope=members&cluster=member1&namespace=${namespace}`)).items.length,
  );
  await visit(page, `object?type=pods&cluster=member1&namespace=${namespace}&name=${metadata.name}`);
  const [container] = await cellsOf(page.getByRole("table", { name: "Containers" }));
  assert.match(
    container.join("|"),
    /^mainimages.example.com\/web:1\|Running\|OOMKilledExit code 137.*\|Uses .*iBRequest 64Mi, limit 128Mi$/,
  );

  await visit(page, `object?type=deploy&cluster=member1&namespace=${namespace}&name=web&tab=yaml`);
  await page.getByText("replicas: 1").waitFor();
  await member("member1", "PATCH", webPath(namespace), { spec: { replicas: 0 } });
  await page.getByText("replicas: 0").waitFor();
  await member("member1", "DELETE", webPath(namespace));
  await page.getByText("This has been deleted").waitFor();
});

test("a name with a URL's punctuation reaches its own object", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  const name = "a?b=c&d#e <i>+";
  await member("member1", "POST", `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/roles`, {
    metadata: { name, labels: { found: "yes" } },
  });
  await visit(page, `resources?type=roles&cluster=member1&namespace=${namespace}`);
  await page.getByRole("link", { name }).click();
  await page.getByText("found=yes").waitFor();
  assert.equal(await page.getByRole("heading", { level: 1 }).innerText(), name);

  await visit(page, "object?type=..&name=whoami");
  assert.match(await page.getByRole("alert").innerText(), /"\.\." is not a valid name/);
});

test("the table follows a real member, and is worked by keyboard alone", async (t) => {
  const page = await newTab(t);
  const namespace = await unmanagedWeb(t, { member1: {} });
  await visit(page, "fleet");
  const focusedText = () => page.evaluate(() => document.activeElement.textContent);
  const tabTo = async (target) => {
    await target.waitFor();
    for (let presses = 0; !(await target.evaluate((it) => it === document.activeElement)); presses++) {
      assert.ok(presses < 30, `Tab does not reach ${target}`);
      await page.keyboard.press("Tab");
    }
  };
  await tabTo(page.getByRole("link", { name: "Resources" }));
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "Resources" }).waitFor();
  assert.equal(await focusedText(), "Resources");

  await tabTo(page.getByLabel("Namespace", { exact: true }));
  await page.keyboard.type(namespace);
  await page.keyboard.press("Enter");
  await page.getByText("1 object", { exact: true }).waitFor();
  await member("member1", "PATCH", webPath(namespace), { spec: { replicas: 3 } });
  await page.getByText("3 objects", { exact: true }).waitFor();

  await tabTo(page.getByRole("grid"));
  for (const key of ["End", "ArrowUp", "Enter"]) await page.keyboard.press(key);
  const names = (await podsIn("member1", namespace))
    .map((it) => it.metadata.name)
    .sort(new Intl.Collator("en", { numeric: true }).compare);
  await page.getByRole("heading", { name: names[1] }).waitFor();
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  assert.equal(await page.getByLabel("Namespace", { exact: true }).inputValue(), namespace);

  await visit(page, "failover?cluster=member1");
  await tabTo(page.getByRole("button", { name: /ordon…$/ }));
  const opener = await focusedText();
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").getByText("Its taints afterwards").waitFor();
  assert.match(await focusedText(), /ordon member1$/);
  await page.keyboard.press("Escape");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.equal(await focusedText(), opener);
});

test("a trace leads from the template to each member", async (t) => {
  const page = await newTab(t);
  const namespace = await propagatedWeb(t, ["member1"]);
  await visit(page, `object?type=deploy&namespace=${namespace}&name=web&tab=trace`);
  await page.getByRole("listitem", { name: "member1" }).getByText("Applied", { exact: true }).waitFor();
  assert.match(
    await page.getByRole("list", { name: "On the control plane" }).innerText(),
    /Deployment.*PropagationPolicy.*ResourceBinding/s,
  );
  assert.match(await page.getByRole("listitem", { name: "member2" }).innerText(), /Unplaced.*not placed in member2/s);

  await page
    .getByRole("listitem", { name: "member1" })
    .getByRole("link", { name: `${namespace}/web`, exact: true })
    .click();
  await page.getByText("Managed by Karmada", { exact: true }).waitFor();
  const [pod] = await podsIn("member1", namespace);
  assert.equal((await cellsOf(page.getByRole("table", { name: "Pods" })))[0][0], pod.metadata.name);
});

test("the fleet shows each cluster's load, and the pods that the gateway finds heaviest", async (t) => {
  const page = await newTab(t);
  await unmanagedWeb(t, { member1: {} });
  await until(
    "a pod to be measured",
    async () => (await tryGateway("GET", "top/pods?operationScope=members")).answer.items?.length,
  );
  await visit(page, "fleet");
  const measured = page.waitForResponse(/top\/pods.*sortBy=memory/);
  await page.getByRole("link", { name: "By memory" }).click();
  const { items } = await (await measured).json();
  await regionIn(page, "member1").getByRole("meter", { name: "Memory" }).waitFor();
  const heaviest = await cellsOf(page.getByRole("table", { name: "Heaviest pods" }));
  assert.deepEqual(
    heaviest.map(([name, , cluster]) => [name, cluster]),
    items.map((it) => [it.name, it.cluster]),
  );
});
