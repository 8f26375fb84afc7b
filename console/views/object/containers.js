// A pod's containers: what they use and may use, and how they last ended.

/** @import {Manifest, PodUsage} from "../../api/types.js" */
import { h } from "../../ui/dom.js";
import { formatBytes, formatCpu } from "../../ui/format.js";
import { card } from "../../ui/layout.js";
import { table } from "../../ui/table.js";
import { badge, muted, relativeTime } from "../../ui/values.js";

/**
 * @param {Manifest} pod
 * @param {PodUsage} [usage]
 */
export function containerCard({ spec, status = {} }, usage) {
  const statuses = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const containers = [...(spec.initContainers ?? []), ...spec.containers].map((container) => ({
    ...container,
    status: statuses.find(({ name }) => name === container.name),
    used: usage?.containers?.find(({ name }) => name === container.name),
  }));
  return card(
    "Containers",
    table("Containers", containers, [
      ["Container", ({ name, image }) => [h("b", {}, name), h("div", { class: "muted" }, image)], "prose"],
      ["State", (container) => stateOf(container.status?.state)],
      ["Last state", (container) => stateOf(container.status?.lastState)],
      ["Restarts", (container) => container.status?.restartCount ?? muted("–"), "number"],
      ["CPU", ({ used, resources }) => amounts(used && formatCpu(used.cpuMillicores), resources, "cpu"), "nowrap"],
      [
        "Memory",
        ({ used, resources }) => amounts(used && formatBytes(used.memoryBytes), resources, "memory"),
        "nowrap",
      ],
    ]),
  );
}

/** @param {{running?: object, waiting?: {reason?: string}, terminated?: {reason?: string, exitCode: number, finishedAt?: string}}} [state] */
function stateOf({ running, waiting, terminated } = {}) {
  if (running) return badge("Running", "good");
  if (waiting) return badge(waiting.reason ?? "Waiting", "warn");
  if (!terminated) return muted("–");
  const { reason = "Ended", exitCode, finishedAt } = terminated;
  return [
    badge(reason, exitCode === 0 ? "plain" : "bad"),
    h("div", { class: "muted" }, `Exit code ${exitCode}, `, relativeTime(finishedAt)),
  ];
}

/**
 * @param {string | undefined} used
 * @param {{requests?: Record<string, string>, limits?: Record<string, string>} | undefined} resources
 * @param {"cpu" | "memory"} resource
 */
const amounts = (used, { requests, limits } = {}, resource) => [
  used ? `Uses ${used}` : muted("Not measured"),
  h("div", { class: "muted" }, `Request ${requests?.[resource] ?? "none"}, limit ${limits?.[resource] ?? "none"}`),
];
