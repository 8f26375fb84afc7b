// One function for each operation that the console uses. A write that starts a job returns its plan in a dry run.

/** @import * as Api from "./types.js" */
/** @import {Query} from "./urls.js" */
import { call, listAll, send } from "./client.js";
import { readEvents } from "./streams.js";
import { path } from "./urls.js";

/** @typedef {{type: string, cluster: string, namespace: string, name: string}} Address One object in one cluster. */

/** What the API calls the control plane, where it names a cluster. */
export const CONTROL_PLANE = "Karmada";

/** @param {string} cluster */
const scopeOf = (cluster) => (cluster === CONTROL_PLANE ? {} : { operationScope: "members", cluster });

/** @type {(token: string) => Promise<Api.Identity>} */
export const whoAmI = (token) => call("GET", "whoami", { token });

/** @type {(signal: AbortSignal) => Promise<Api.Cluster[]>} */
export const listClusters = async (signal) => (await listAll("clusters", {}, signal)).items;

/** @type {(name: string, signal: AbortSignal) => Promise<Api.Cluster>} */
export const getCluster = (name, signal) => call("GET", path`clusters/${name}`, { signal });

/** @type {(name: string, body: {add?: Api.Taint[], remove?: Api.Taint[]} & Api.Guard) => Promise<Api.TaintResult>} */
export const taintCluster = (name, body) => call("POST", path`clusters/${name}/taints`, { body });

/** @type {(name: string, verb: "cordon" | "uncordon", dryRun: boolean) => Promise<Api.TaintResult>} */
export const setCordon = (name, verb, dryRun) => call("POST", path`clusters/${name}/${verb}`, { body: { dryRun } });

/** @type {(name: string, body: object) => Promise<Api.RescueResult>} */
export const rescueWorkloads = (name, body) => call("POST", path`clusters/${name}/rescue`, { body });

/** @type {(name: string, query: Query) => Promise<Api.UnjoinPlan & Api.Job>} */
export const unjoinCluster = (name, query) => call("DELETE", path`clusters/${name}`, { query });

/** @type {(signal: AbortSignal) => Promise<Api.Usage>} */
export const nodeTotals = (signal) =>
  call("GET", "top/nodes", { query: { operationScope: "members", pageSize: 1 }, signal });

/** @type {(sortBy: string, pageSize: number, signal: AbortSignal) => Promise<Api.Usage & {items: Api.PodUsage[]}>} */
export const topPods = (sortBy, pageSize, signal) =>
  call("GET", "top/pods", { query: { operationScope: "members", sortBy, pageSize }, signal });

/** @type {(type: string, query: Query, signal: AbortSignal) => Promise<{items: Api.ResourceItem[]}>} */
export const listResources = (type, query, signal) => listAll(path`resources/${type}`, query, signal);

/** @type {(type: string, query: Query, signal: AbortSignal) => AsyncGenerator<Api.WatchEvent[]>} */
export const watchResources = (type, query, signal) => readEvents(path`watch/${type}`, query, signal);

/** @type {(cluster: string, signal: AbortSignal) => Promise<{items: Api.ApiResource[]}>} */
export const listWatchableTypes = (cluster, signal) =>
  listAll("api-resources", { ...scopeOf(cluster), verbs: "watch" }, signal);

/** @type {(address: Address, signal: AbortSignal) => Promise<Api.Description>} */
export const describeResource = ({ type, cluster, namespace, name }, signal) =>
  call("GET", path`resources/${type}/${name}/describe`, { query: { ...scopeOf(cluster), namespace }, signal });

/** @type {(address: Address, signal: AbortSignal) => Promise<Api.Trace>} */
export const traceResource = ({ type, namespace, name }, signal) =>
  call("GET", path`resources/${type}/${name}/trace`, { query: { namespace }, signal });

/** @type {(pod: Address, query: Query, signal: AbortSignal) => AsyncGenerator<Api.LogLine[]>} */
export const streamPodLogs = ({ cluster, namespace, name }, query, signal) =>
  readEvents(path`pods/${name}/logs`, { ...scopeOf(cluster), namespace, ...query }, signal);

/** @type {(body: object) => Promise<Api.MigrationPlan & Api.Job>} */
export const createMigration = (body) => call("POST", "migrations", { body });

/** @type {(body: object) => Promise<Api.HandoverPlan & Api.Job>} */
export const createHandover = (body) => call("POST", "kubefed/migrations", { body });

/** @type {(body: Blob, query: Query, signal: AbortSignal) => Promise<Api.Conversion>} */
export const convertKubefed = (body, query, signal) => call("POST", "kubefed/convert", { body, query, signal });

/** @type {(body: Blob, query: Query) => Promise<Blob>} */
export const convertKubefedToYaml = async (body, query) =>
  (await send("POST", "kubefed/convert", { body, query, accept: "application/yaml" })).blob();

/** @type {(query: Query, signal: AbortSignal) => Promise<{items: Api.Job[], warnings: string[], nextPageToken: string}>} */
export const listJobs = (query, signal) => call("GET", "jobs", { query, signal });

/** @type {(id: string, signal?: AbortSignal) => Promise<Api.Job>} */
export const getJob = (id, signal) => call("GET", path`jobs/${id}`, { signal });

/** @type {(id: string, lastEventId: number | undefined, signal: AbortSignal) => AsyncGenerator<Api.JobEvent[]>} */
export const streamJobEvents = (id, lastEventId, signal) =>
  readEvents(path`jobs/${id}/events`, { lastEventId }, signal);

/** @type {(id: string, verb: "approve" | "cancel" | "retry", body: Api.Guard) => Promise<Api.Job>} */
export const steerJob = (id, verb, body) => call("POST", path`jobs/${id}/${verb}`, { body });

/** @type {(id: string, body: Api.Guard) => Promise<Api.RollbackPlan & Api.Job>} */
export const rollBackJob = (id, body) => call("POST", path`jobs/${id}/rollback`, { body });

/** @type {(signal: AbortSignal) => Promise<{items: Api.Pause[], warnings: string[]}>} */
export const listPauses = (signal) => listAll("propagation/pauses", {}, signal);

/** @type {(query: Query, signal?: AbortSignal) => Promise<{items: Api.PendingChange[], clusters: Api.ClusterStatus[]}>} */
export const listPendingChanges = (query, signal) => listAll("propagation/pending", query, signal);

/** @type {(body: object) => Promise<Api.PauseResult>} */
export const pausePropagation = (body) => call("POST", "propagation/pause", { body });

/** @type {(body: object) => Promise<Api.ResumeResult>} */
export const resumePropagation = (body) => call("POST", "propagation/resume", { body });

/** @type {(body: object) => Promise<Api.RolloutPlan & Api.Job>} */
export const createRollout = (body) => call("POST", "rollouts", { body });
