// One function for each read that the console makes.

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

/**
 * Asks Kubernetes whether the caller may list a type on the control plane. Trying it would leave a denial in the audit log.
 * @type {(group: string, resource: string, namespace?: string) => Promise<boolean>}
 */
export const mayList = async (group, resource, namespace) => {
  const body = {
    apiVersion: "authorization.k8s.io/v1",
    kind: "SelfSubjectAccessReview",
    spec: { resourceAttributes: { verb: "list", group, resource, namespace } },
  };
  const route = "../kubernetes/karmada/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  return (await call("POST", route, { body, signal: AbortSignal.timeout(10_000) })).status.allowed;
};

/** @type {(signal: AbortSignal) => Promise<Api.Cluster[]>} */
export const listClusters = async (signal) => (await listAll("clusters", {}, signal)).items;

/** @type {(name: string, signal: AbortSignal) => Promise<Api.Cluster>} */
export const getCluster = (name, signal) => call("GET", path`clusters/${name}`, { signal });

/** @type {(signal: AbortSignal) => Promise<Api.TaintPolicy[]>} */
export const listTaintPolicies = async (signal) => (await listAll("taint-policies", {}, signal)).items;

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.Health>} */
export const getHealth = (query, signal) => call("GET", "health", { query, signal });

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.Page<Api.App> & {clusters: Api.ClusterStatus[]}>} */
export const listInventory = (query, signal) => call("GET", "inventory", { query, signal });

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.Page<Api.AuditRecord>>} */
export const listAuditRecords = (query, signal) => call("GET", "audit", { query, signal });

/** @type {(signal: AbortSignal) => Promise<Api.Usage>} */
export const nodeTotals = (signal) =>
  call("GET", "top/nodes", { query: { operationScope: "members", pageSize: 1 }, signal });

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.Usage & {items: Api.PodUsage[]}>} */
export const topPods = (query, signal) =>
  call("GET", "top/pods", { query: { operationScope: "members", ...query }, signal });

/** @type {(type: string, query: Query, signal: AbortSignal) => Promise<Api.ResourceList>} */
export const pageOfResources = (type, query, signal) => call("GET", path`resources/${type}`, { query, signal });

/** @type {(type: string, query: Query, signal: AbortSignal) => Promise<Omit<Api.ResourceList, "columns" | "nextPageToken">>} */
export const listResources = (type, query, signal) => listAll(path`resources/${type}`, query, signal);

/** @type {(template: Api.WorkloadName, signal: AbortSignal) => Promise<Api.Manifest>} */
export const getTemplate = async ({ type, namespace, name }, signal) =>
  (await call("GET", path`resources/${type}/${name}`, { query: { namespace }, signal })).items[0].object;

/** @type {(template: Api.WorkloadName, cluster: string, signal: AbortSignal) => Promise<Api.InCluster>} */
export const getInCluster = ({ type, namespace, name }, cluster, signal) =>
  call("GET", path`resources/${type}/${name}/clusters/${cluster}`, { query: { namespace }, signal });

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.Export>} */
export const exportResources = (query, signal) => call("GET", "export", { query, signal });

/** @type {(query: Query) => Promise<Blob>} */
export const exportAsYaml = async (query) =>
  (await send("GET", "export", { query, accept: "application/yaml" })).blob();

/** @type {(type: string, query: Query, signal: AbortSignal) => AsyncGenerator<Api.WatchEvent[]>} */
export const watchResources = (type, query, signal) => readEvents(path`watch/${type}`, query, signal);

/** @type {(cluster: string, signal: AbortSignal) => Promise<{items: Api.ApiResource[]}>} */
export const listWatchableTypes = (cluster, signal) =>
  listAll("api-resources", { ...scopeOf(cluster), verbs: "watch" }, signal);

/** @type {(address: Address, signal: AbortSignal) => Promise<Api.Description>} */
export const describeResource = ({ type, cluster, namespace, name }, signal) =>
  call("GET", path`resources/${type}/${name}/describe`, { query: { ...scopeOf(cluster), namespace }, signal });

/** @type {(template: Api.WorkloadName, signal: AbortSignal) => Promise<Api.Trace>} */
export const traceResource = ({ type, namespace, name }, signal) =>
  call("GET", path`resources/${type}/${name}/trace`, { query: { namespace }, signal });

/** @type {(pod: Address, query: Query, signal: AbortSignal) => AsyncGenerator<Api.LogLine[]>} */
export const streamPodLogs = ({ cluster, namespace, name }, query, signal) =>
  readEvents(path`pods/${name}/logs`, { ...scopeOf(cluster), namespace, ...query }, signal);

/** @type {(body: Blob, query: Query, signal: AbortSignal) => Promise<Api.Conversion>} */
export const convertKubefed = (body, query, signal) => call("POST", "kubefed/convert", { body, query, signal });

/** @type {(body: Blob, query: Query) => Promise<Blob>} */
export const convertKubefedToYaml = async (body, query) =>
  (await send("POST", "kubefed/convert", { body, query, accept: "application/yaml" })).blob();

/** @type {(query: Query, signal?: AbortSignal) => Promise<Api.Page<Api.Job>>} */
export const listJobs = (query, signal) => call("GET", "jobs", { query, signal });

/** @type {(id: string, signal?: AbortSignal) => Promise<Api.Job>} */
export const getJob = (id, signal) => call("GET", path`jobs/${id}`, { signal });

/** @type {(id: string, lastEventId: number | undefined, signal: AbortSignal) => AsyncGenerator<Api.JobEvent[]>} */
export const streamJobEvents = (id, lastEventId, signal) =>
  readEvents(path`jobs/${id}/events`, { lastEventId }, signal);

/** @type {(namespace: string, signal: AbortSignal) => Promise<Api.Pause[]>} */
export const listPauses = async (namespace, signal) =>
  (await listAll("propagation/pauses", { namespace }, signal)).items;

/** @type {(query: Query, signal?: AbortSignal) => Promise<{items: Api.PendingChange[], clusters: Api.ClusterStatus[]}>} */
export const listPendingChanges = (query, signal) => listAll("propagation/pending", query, signal);

/** @type {(namespace: string, signal: AbortSignal) => Promise<{items: {workload: Api.ObjectRef}[]}>} */
export const listSuspendedScheduling = (namespace, signal) => listAll("propagation/scheduling", { namespace }, signal);
