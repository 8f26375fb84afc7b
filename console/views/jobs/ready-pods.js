// The ready pods of a move or a drain, by cluster and over time. The gateway keeps no such series, so the page samples it.

/** @import {Job} from "../../api/types.js" */
/** @import {Sample} from "../../ui/chart.js" */
import { pageOfResources } from "../../api/gateway.js";
import { typeOf } from "../../routes.js";
import { countChart } from "../../ui/chart.js";
import { formatRef, groupBy } from "../../ui/format.js";
import { card } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { muted } from "../../ui/values.js";
import { viewer } from "../../viewer.js";
import { hasEnded } from "./job-text.js";

const MOVING = ["move", "drain", "failback"];
const WITH_READY_PODS = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"];
const EVERY_MS = 2000;
/** With more, one list of all namespaces costs less than one of each. */
const MOST_NAMESPACES = 5;

/** By job, so that a visit to another page loses nothing. @type {Map<string, Sample[]>} */
const recorded = new Map();

/**
 * Of a run of equal samples only the ends are kept, so a long wait takes no memory.
 * @param {Sample[]} samples
 * @param {Sample} sample
 */
export function addSample(samples, sample) {
  const isEqual = (/** @type {Sample | undefined} */ other) =>
    JSON.stringify([...(other?.counts ?? [0])]) === JSON.stringify([...sample.counts]);
  const last = samples.at(-1);
  // What happened while nobody looked is unknown.
  if (last && sample.time - last.time > 15 * EVERY_MS) samples.push({ time: last.time, counts: new Map() });
  else if (isEqual(last) && isEqual(samples.at(-2))) samples.pop();
  samples.push(sample);
}

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 * @returns {Promise<Sample>}
 */
async function takeSample({ objects = [], clusters }, signal) {
  const workloads = objects
    .filter(({ object, state }) => WITH_READY_PODS.includes(object.kind) && state !== "skipped")
    .map(({ object }) => object);
  const names = new Set(workloads.map(formatRef));
  /** @type {Sample["counts"]} */
  const counts = new Map(clusters.map((cluster) => [cluster, 0]));
  const [answered, failed] = [new Set(), new Set()];
  const isScoped = new Set(workloads.map(({ namespace }) => namespace)).size <= MOST_NAMESPACES;
  // Naming a member that the viewer may not reach would fail the whole list.
  const scope = {
    operationScope: "members",
    clusters: viewer.seesClusters && clusters,
    timeout: "5s",
    pageSize: 10_000,
  };
  for (const [, [first]] of groupBy(workloads, (object) => `${object.kind} ${isScoped && object.namespace}`)) {
    const { kind } = first;
    let pageToken = "";
    do {
      const list = await pageOfResources(
        typeOf(first),
        { ...scope, namespace: isScoped && first.namespace, pageToken },
        signal,
      );
      const ready = list.columns.findIndex(({ name }) => name === "Ready");
      for (const item of list.items.filter(
        (listed) => counts.has(listed.cluster) && names.has(formatRef({ ...listed, apiVersion: "", kind })),
      ))
        counts.set(item.cluster, (counts.get(item.cluster) ?? 0) + (parseInt(String(item.cells?.[ready])) || 0));
      list.clusters.forEach(({ name, ok }) => (ok ? answered : failed).add(name));
      pageToken = list.nextPageToken;
    } while (pageToken);
  }
  for (const cluster of counts.keys())
    if (failed.has(cluster) || !answered.has(cluster)) counts.set(cluster, undefined);
  return { time: Date.now(), counts };
}

/**
 * @param {() => Job | undefined} latest
 * @param {AbortSignal} signal
 */
export function readyPodChart(latest, signal) {
  let hasLastSample = false;
  async function read() {
    const job = latest();
    if (!job || !MOVING.includes(job.kind) || !job.objects?.some(({ object }) => WITH_READY_PODS.includes(object.kind)))
      return [];
    const samples = recorded.get(job.id) ?? [];
    recorded.set(job.id, samples);
    if (
      !hasEnded(job) ||
      (samples.length > 0 && !hasLastSample && Date.now() - Date.parse(job.endedAt ?? "") < 15 * EVERY_MS)
    ) {
      const { answer } = await optional(takeSample(job, signal));
      if (!signal.aborted) addSample(samples, answer ?? { time: Date.now(), counts: new Map() });
    }
    hasLastSample = hasEnded(job);
    return samples;
  }
  /** @param {Sample[]} samples */
  const draw = (samples) =>
    samples.length > 0 &&
    card({ title: "Ready pods", aside: muted("While this page has been open") }, countChart("Ready pods", samples));
  return loader({ read, draw, signal, everyMs: EVERY_MS });
}
