// One object in one cluster, with a tab for each way of looking at it.

/** @import {Address} from "../../api/gateway.js" */
/** @import {Description} from "../../api/types.js" */
import { CONTROL_PLANE, describeResource, topPods, traceResource } from "../../api/gateway.js";
import { href, lastHref } from "../../routes.js";
import { card, page, tabs } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { chips, muted, yamlBlock } from "../../ui/values.js";
import { description } from "./description.js";
import { logPanel } from "./logs.js";
import { traceDiagram } from "./trace.js";

const POD_TYPE = /^(po|pods?)$/i;

/** @param {import("../../routes.js").Visit} visit */
export function objectView({ query, signal }) {
  const { type = "", cluster = CONTROL_PLANE, namespace = "", name = "" } = query;
  const address = { type, cluster, namespace, name };
  // Pods are as a rule made by a controller in the member, and so have a log and no template.
  const hasLog = POD_TYPE.test(type) && cluster !== CONTROL_PLANE;
  const faces = [["describe", "Describe"], hasLog ? ["logs", "Logs"] : ["trace", "Trace"], ["yaml", "YAML"]];
  const tab = faces.find(([id]) => id === query.tab)?.[0] ?? "describe";
  const place = cluster === CONTROL_PLANE ? "control plane" : cluster;
  return page(
    {
      title: name || "No object named",
      back: {
        label: "Resources",
        href: lastHref("resources") ?? href("resources", { type, cluster: cluster === CONTROL_PLANE && cluster }),
      },
      lead: chips([type, ...(namespace ? [`namespace ${namespace}`] : []), place]),
    },
    tabs(
      "Faces of the object",
      faces.map(([id, label]) => ({ label, href: href("object", { ...address, tab: id }), isCurrent: id === tab })),
    ),
    tab === "logs" ? logPanel(address, query, signal) : snapshot(tab, address, hasLog, signal).element,
  );
}

/**
 * @param {string} tab
 * @param {Address} address
 * @param {boolean} isPod
 * @param {AbortSignal} signal
 */
function snapshot(tab, address, isPod, signal) {
  if (tab === "trace")
    return loader({ read: () => traceResource(address, signal), draw: traceDiagram, signal, everyMs: 5000 });
  const read = () => describeResource(address, signal);
  async function readWithUsage() {
    const { cluster, namespace, name } = address;
    const usage =
      isPod &&
      optional(
        topPods(
          { cluster, namespace, fieldSelector: `metadata.name=${name}`, containers: true, timeout: "3s" },
          signal,
        ),
      );
    return { ...(await read()), usage: usage ? (await usage).answer?.items[0] : undefined };
  }
  if (tab === "describe") return loader({ read: readWithUsage, draw: description, signal, everyMs: 5000 });
  /** @param {Description} described */
  const draw = ({ object }) =>
    card({ title: "YAML", aside: muted("Secret values are hidden") }, yamlBlock("YAML", [object]));
  return loader({ read, draw, signal, everyMs: 5000 });
}
