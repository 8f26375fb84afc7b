/** @import {Condition, Description, ObjectEvent, RelatedPod} from "../../api/types.js" */
import { CONTROL_PLANE } from "../../api/gateway.js";
import { appHref, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { card, facts, part, row } from "../../ui/layout.js";
import { warningNotice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { badge, labelChips, muted, objectLink, relativeTime } from "../../ui/values.js";
import { containerCard } from "./containers.js";

/** @param {Description & {usage?: import("../../api/types.js").PodUsage}} described */
export function description({
  cluster,
  managed,
  object,
  essentials,
  conditions,
  owners,
  pods,
  events,
  warnings,
  usage,
}) {
  const { labels = {} } = object.metadata;
  const annotations = Object.entries(object.metadata.annotations ?? {});
  // Karmada never manages what a controller makes, so saying that of a pod would mislead.
  const ownership =
    cluster !== CONTROL_PLANE &&
    (managed ? badge("Managed by Karmada", "info") : owners.length === 0 && badge("Not managed by Karmada"));
  const hasApp = managed || (cluster === CONTROL_PLANE && !object.apiVersion.includes(".karmada.io/"));
  return [
    warningNotice(warnings),
    card(
      {
        title: object.kind,
        aside: row(
          ownership,
          hasApp && h("a", { href: appHref({ ...object, namespace: "", ...object.metadata }) }, "Open as an app"),
        ),
      },
      facts(essentials.filter((it) => it.name !== "Name" && it.value !== "<none>").map((it) => [it.name, it.value])),
      owners.length > 0 &&
        part(
          "Owners",
          owners.map((it) => objectLink(it, cluster)),
        ),
      Object.keys(labels).length > 0 && part("Labels", labelChips(labels)),
    ),
    object.kind === "Pod" && object.apiVersion === "v1" && containerCard(object, usage),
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
    ["Name", (it) => link(it, it.name)],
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
    ["From", (it) => it.source],
    ["Count", (it) => it.count, "number"],
  ]);
