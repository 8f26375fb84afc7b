// One function for each write that the console makes. Each gives a `Send`, with which the write is tried and then made.

/** @import {Guard, WorkloadName} from "./types.js" */
/** @import {Query} from "./urls.js" */
import { call } from "./client.js";
import { path } from "./urls.js";

/** @typedef {(guard: Guard) => Promise<any>} Send */

/**
 * A request's own `accept` stands beside the guard's.
 * @type {(route: string, request?: Record<string, any>, method?: string) => Send}
 */
const inBody =
  (route, request = {}, method = "POST") =>
  (guard) => {
    const accept = request.accept && [...request.accept, ...(guard.accept ?? [])];
    return call(method, route, { body: { ...request, ...guard, ...(accept && { accept }) } });
  };

/** @type {(method: string, route: string, query: Query, body?: Blob) => Send} */
const inQuery = (method, route, query, body) => (guard) => call(method, route, { query: { ...query, ...guard }, body });

/** @type {(template: WorkloadName, manifest: string) => Send} */
export const replaceTemplate = ({ type, namespace, name }, manifest) =>
  inQuery("PUT", path`resources/${type}/${name}`, { namespace }, new Blob([manifest]));

/** @type {(template: WorkloadName, patch: string) => Send} */
export const patchTemplate = ({ type, namespace, name }, patch) =>
  inQuery("PATCH", path`resources/${type}/${name}`, { namespace }, new Blob([patch]));

/** @type {(template: WorkloadName, cluster: string, patch: string) => Send} */
export const patchInCluster = ({ type, namespace, name }, cluster, patch) =>
  inQuery("PATCH", path`resources/${type}/${name}/clusters/${cluster}`, { namespace }, new Blob([patch]));

/** @type {(template: WorkloadName, verb: "restart" | "repair") => Send} */
export const actOnTemplate = ({ type, namespace, name }, verb) =>
  inBody(path`resources/${type}/${name}/${verb}`, { namespace });

/** @type {(template: WorkloadName, deleteWorkloads: boolean) => Send} */
export const deleteTemplate = ({ type, namespace, name }, deleteWorkloads) =>
  inQuery("DELETE", path`resources/${type}/${name}`, { namespace, deleteWorkloads });

/** @type {(request: object) => Send} */
export const createMigration = (request) => inBody("migrations", request);

/** @type {(request: object) => Send} */
export const releaseResources = (request) => inBody("migrations/release", request);

/** @type {(request: object) => Send} */
export const createHandover = (request) => inBody("kubefed/migrations", request);

/** @type {(request: object) => Send} */
export const createMove = (request) => inBody("moves", request);

/** @type {(request: object) => Send} */
export const pausePropagation = (request) => inBody("propagation/pause", request);

/** @type {(request: object) => Send} */
export const resumePropagation = (request) => inBody("propagation/resume", request);

/** @type {(workload: WorkloadName) => Send} */
export const releaseScheduling = (workload) => inBody("propagation/scheduling", { workload, suspended: false });

/** @type {(request: object) => Send} */
export const createRollout = (request) => inBody("rollouts", request);

/** @type {(id: string, verb: "approve" | "retry" | "rollback" | "restore", request?: object) => Send} */
export const steerJob = (id, verb, request) => inBody(path`jobs/${id}/${verb}`, request);

/**
 * A cancellation has no plan, so it takes no more of the guard than `dryRun`.
 * @type {(id: string, giveUp: boolean) => Send}
 */
export const cancelJob =
  (id, giveUp) =>
  ({ dryRun }) =>
    inBody(path`jobs/${id}/cancel`, { giveUp })({ dryRun });

/** @type {(request: object) => Send} */
export const joinCluster = (request) => inBody("clusters", request);

/** @type {(name: string, verb: "cordon" | "uncordon" | "taints" | "rescue" | "drain" | "failback", request?: object) => Send} */
export const actOnCluster = (name, verb, request) => inBody(path`clusters/${name}/${verb}`, request);

/** @type {(name: string) => Send} */
export const removeRescueTolerations = (name) => inQuery("DELETE", path`clusters/${name}/rescue`, {});

/** @type {(name: string, query: Query) => Send} */
export const unjoinCluster = (name, query) => inQuery("DELETE", path`clusters/${name}`, query);

/** @type {(request: object) => Send} */
export const createTaintPolicy = (request) => inBody("taint-policies", request);

/** @type {(name: string, request: object) => Send} */
export const replaceTaintPolicy = (name, request) => inBody(path`taint-policies/${name}`, request, "PUT");

/** @type {(name: string, removeTaints: boolean) => Send} */
export const deleteTaintPolicy = (name, removeTaints) =>
  inQuery("DELETE", path`taint-policies/${name}`, { removeTaints });
