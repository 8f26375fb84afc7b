// Makes and reads a test's own data, in the members directly and on the control plane through the gateway.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { PATIENCE_MS, setting } from "./environment.js";

/** @typedef {import("node:test").TestContext} TestContext */

export const randomName = () => `console-${randomBytes(4).toString("hex")}`;

/**
 * Calls the gateway, and returns its answer or its problem.
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 */
export async function tryGateway(method, route, body) {
  const headers = { Authorization: `Bearer ${setting("CONSOLE_TOKEN")}`, "Content-Type": "application/json" };
  const response = await fetch(new URL(`../v1/${route}`, setting("CONSOLE_URL")), {
    method,
    headers,
    body: JSON.stringify(body),
  });
  return { ok: response.ok, answer: await response.json() };
}

/** @type {(method: string, route: string, body?: object) => Promise<any>} */
export async function gateway(method, route, body) {
  const { ok, answer } = await tryGateway(method, route, body);
  assert.ok(ok, `${method} ${route}: ${answer.detail}`);
  return answer;
}

/**
 * Calls a member's API server, and returns undefined for what it lacks.
 * @param {string} name
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
export async function member(name, method, path, body) {
  const file = setting("MEMBER_KUBECONFIGS").split(":")[Number(name.replace("member", "")) - 1];
  const { clusters, users } = JSON.parse(readFileSync(file, "utf8"));
  const { server, "certificate-authority-data": authority } = clusters[0].cluster;
  const headers = {
    Authorization: `Bearer ${users[0].user.token}`,
    "Content-Type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
  };
  const sent = request(server + path, { method, headers, ca: Buffer.from(authority, "base64") }).end(
    JSON.stringify(body),
  );
  const [response] = await once(sent, "response");
  const answer = await json(response);
  if (response.statusCode === 404 && method === "GET") return undefined;
  assert.ok(response.statusCode < 300, `${method} ${path} in ${name}: ${answer.message}`);
  return answer;
}

/**
 * Asks until the answer is truthy, and returns it.
 * @template T
 * @param {string} what
 * @param {() => Promise<T>} ask
 */
export async function until(what, ask) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await setTimeout(100)) {
    const answer = await ask();
    if (answer) return answer;
  }
  assert.fail(`gave up waiting for ${what}`);
}

/** @param {string} namespace */
export const webPath = (namespace) => `/apis/apps/v1/namespaces/${namespace}/deployments/web`;

/** @type {(namespace: string, options?: {replicas?: number, image?: string, annotations?: object}) => object} */
export const deployment = (namespace, { replicas = 1, image = "images.example.com/web:1", annotations } = {}) => ({
  apiVersion: "apps/v1",
  kind: "Deployment",
  metadata: { name: "web", namespace },
  spec: {
    replicas,
    selector: { matchLabels: { app: "web" } },
    template: { metadata: { labels: { app: "web" }, annotations }, spec: { containers: [{ name: "main", image }] } },
  },
});

/** @type {(cluster: string, namespace: string) => Promise<unknown>} */
export const available = (cluster, namespace) =>
  until(`web to be available in ${cluster}`, async () => {
    const live = await member(cluster, "GET", webPath(namespace));
    return live && live.status.availableReplicas === live.spec.replicas;
  });

/**
 * Runs a Deployment `web` that Karmada does not manage, in a new namespace, which it returns.
 * @param {TestContext} t
 * @param {Record<string, Parameters<typeof deployment>[1]>} variants By member.
 */
export async function unmanagedWeb(t, variants) {
  const namespace = randomName();
  t.after(() => removeNamespace(namespace, Object.keys(variants)));
  for (const [cluster, options] of Object.entries(variants)) {
    await member(cluster, "POST", "/api/v1/namespaces", { metadata: { name: namespace } });
    await member(cluster, "POST", `/apis/apps/v1/namespaces/${namespace}/deployments`, deployment(namespace, options));
  }
  await Promise.all(Object.keys(variants).map((it) => available(it, namespace)));
  return namespace;
}

/**
 * Has Karmada place a Deployment `web` in these members, in a new namespace, which it returns.
 * @param {TestContext} t
 * @param {string[]} clusterNames
 */
export async function propagatedWeb(t, clusterNames) {
  const namespace = randomName();
  t.after(() => removeNamespace(namespace, []));
  const policy = {
    apiVersion: "policy.karmada.io/v1alpha1",
    kind: "PropagationPolicy",
    metadata: { name: "web", namespace },
    spec: {
      resourceSelectors: [{ apiVersion: "apps/v1", kind: "Deployment", name: "web" }],
      placement: {
        clusterAffinity: { clusterNames },
        clusterTolerations: [{ operator: "Exists", effect: "NoSchedule" }],
      },
    },
  };
  const items = [{ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } }, policy, deployment(namespace)];
  await gateway("POST", "resources", { apiVersion: "v1", kind: "List", items });
  await Promise.all(clusterNames.map((it) => available(it, namespace)));
  return namespace;
}

/**
 * @param {string} namespace
 * @param {string[]} members Those in which the test made it.
 */
async function removeNamespace(namespace, members) {
  for (const { id } of (await gateway("GET", `jobs?state=waiting&namespace=${namespace}`)).items) {
    await gateway("POST", `jobs/${id}/cancel`, {});
    await gateway("GET", `jobs/${id}?wait=1m`);
  }
  const { items: pauses } = await gateway("GET", `propagation/pauses?namespace=${namespace}`);
  for (const { id } of pauses.filter((it) => !it.external && it.target?.namespace === namespace)) {
    await gateway("POST", "propagation/resume", { pauseId: id });
  }
  const { ok, answer } = await tryGateway(
    "DELETE",
    `resources/namespaces/${namespace}?accept=UNMANAGED_DELETED,IMPACT_UNKNOWN`,
  );
  assert.ok(ok || answer.reason === "NOT_FOUND", answer.detail);
  for (const cluster of members) await member(cluster, "DELETE", `/api/v1/namespaces/${namespace}`);
}

/** @type {(cluster: string, namespace: string) => Promise<any[]>} */
export const podsIn = async (cluster, namespace) =>
  (await member(cluster, "GET", `/api/v1/namespaces/${namespace}/pods`)).items;

/** @type {(cluster: string, namespace: string) => Promise<string>} */
export const imageIn = async (cluster, namespace) =>
  (await member(cluster, "GET", webPath(namespace))).spec.template.spec.containers[0].image;

/**
 * Edits the template of a paused `web`, and waits until that is pending everywhere.
 * @param {string} namespace
 * @param {string} image
 */
export async function editImage(namespace, image) {
  await gateway("PATCH", `resources/deploy/web?namespace=${namespace}`, {
    spec: { template: { spec: { containers: [{ name: "main", image }] } } },
  });
  await until("the edit to be pending", async () => {
    const { items } = await gateway("GET", `propagation/pending?namespace=${namespace}`);
    return items.every((it) => it.differences.some((difference) => difference.proposed === image));
  });
}

/** @type {(cluster: string, namespace: string) => Promise<boolean>} */
export const isManaged = async (cluster, namespace) =>
  (await member(cluster, "GET", webPath(namespace))).metadata.labels?.["karmada.io/managed"] === "true";

/**
 * Like `unmanagedWeb`, and then migrates it.
 * @param {TestContext} t
 * @param {Parameters<typeof unmanagedWeb>[1]} variants
 */
export async function adoptedWeb(t, variants) {
  const namespace = await unmanagedWeb(t, variants);
  const { id } = await gateway("POST", "migrations", { clusters: Object.keys(variants), namespace, all: true });
  await gateway("GET", `jobs/${id}?wait=2m&requireSuccess=true`);
  return namespace;
}
