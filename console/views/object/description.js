/** @import {Condition, Description, ObjectEvent, RelatedPod} from "../../api/types.js" */
import { CONTROL_PLANE } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { card, facts, part } from "../../ui/layout.js";
import { warningNotices } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { badge, chips, muted, objectLink, relativeTime } from "../../ui/values.js";

/** @param {Description} described */
export function description({ cluster, managed, object, essentials, conditions, owners, pods, events, warnings }) {
  const labels = Object.entries(object.metadata.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  const annotations = Object.entries(object.metadata.annotations ?? {});
  // Karmada never manages what a controller makes, so saying that of a pod would mislead.
  const ownership =
    cluster !== CONTROL_PLANE &&
    (managed ? badge("Managed by Karmada", "info") : owners.length === 0 && badge("Not managed by Karmada"));
  return [
    warningNotices(warnings),
    card(
      { title: object.kind, aside: ownership },
      facts(essentials.filter((it) => it.name !== "Name" && it.value !== "<none>").map((it) => [it.name, it.value])),
      owners.length > 0 &&
        part(
          "Owners",
          owners.map((it) => objectLink(it, cluster)),
        ),
      labels.length > 0 && part("Labels", chips(labels)),
    ),
    conditions.length > 0 && card("Conditions", conditionTable(conditions)),
    pods.length > 0 && card("Pods", podTable(pods, cluster)),
    card("Events", events.length > 0 ? eventTable(events.toReversed()) : muted("No recent events.")),
    annotations.length > 0 && card("Annotations", h("div", { class: "annotations" }, facts(annotations, "pairs"))),
  ];
}

/** @param {Condition[]} conditions */
const conditionTable = (conditions) =>
  table("Conditions", conditions, [
    ["Type", (it) => it.type, "nowrap"],
    ["Status", (it) => badge(it.status)],
    ["Reason", (it) => it.reason, "nowrap"],
    ["Message", (it) => it.message, "prose"],
    ["Changed", (it) => relativeTime(it.changedAt), "nowrap"],
  ]);

/**
 * @param {RelatedPod[]} pods
 * @param {string} cluster
 */
function podTable(pods, cluster) {
  /** @type {(pod: RelatedPod, text: string, tab?: string) => HTMLElement} */
  const link = ({ namespace, name }, text, tab) =>
    h("a", { href: href("object", { type: "pods", cluster, namespace, name, tab }) }, text);
  return table("Pods", pods, [
    ["Name", (it) => link(it, it.name), "nowrap"],
    ["Ready", (it) => it.ready],
    ["Status", (it) => it.status],
    ["Restarts", (it) => it.restarts],
    ["Node", (it) => it.node],
    ["Log", (it) => link(it, "Logs", "logs")],
  ]);
}

/** @param {ObjectEvent[]} events */
const eventTable = (events) =>
  table("Events", events, [
    ["Last seen", (it) => relativeTime(it.lastSeenAt), "nowrap"],
    ["Reason", (it) => badge(it.reason, it.type === "Warning" ? "warn" : "plain", it.type), "nowrap"],
    ["Message", (it) => it.message, "prose"],
    ["From", (it) => it.source, "nowrap"],
    ["Count", (it) => it.count, "number"],
  ]);
