// Joins a cluster in Push mode.

/** @import {JoinResult} from "../../api/types.js" */
import { joinCluster } from "../../api/writes.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { splitList } from "../../ui/format.js";
import { field, fields, form, submitButton, textArea, textInput } from "../../ui/forms.js";
import { card, part, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { muted, objectName } from "../../ui/values.js";
import { clustersPage } from "./clusters-page.js";

/**
 * Reads `region=eu, tier=edge`.
 * @param {string} text
 */
function labelsIn(text) {
  const pairs = splitList(text).map((pair) => pair.split("="));
  if (pairs.some((pair) => pair.length !== 2)) throw new Error("Give each label as key=value, such as region=eu.");
  return Object.fromEntries(pairs);
}

/** @param {import("../../routes.js").Visit} visit */
export function joinView({ signal }) {
  const name = textInput({ required: true, maxlength: 48, placeholder: "e.g. member4" });
  const kubeconfig = textArea({ rows: 10, required: true });
  const [context, labels] = [
    textInput({ placeholder: "Its current one" }),
    textInput({ placeholder: "e.g. tier=edge" }),
  ];
  const [provider, region, zones] = [textInput(), textInput(), textInput()];

  function plan() {
    const request = {
      name: name.value.trim(),
      kubeconfig: kubeconfig.value,
      context: context.value.trim(),
      labels: labelsIn(labels.value),
      provider: provider.value.trim(),
      region: region.value.trim(),
      zones: splitList(zones.value),
    };
    review({
      title: `Join ${request.name}`,
      action: "Join",
      send: joinCluster(request),
      draw: arrivals,
      outcome: ({ cluster }) => `${request.name} has joined${cluster.ready ? "" : ", and is not ready yet"}.`,
      onDone: () => go("failover", { cluster: request.name }),
      signal,
    });
  }

  const hint = [
    "An administrator's, as ",
    h("code", {}, "kubectl config view --minify --flatten"),
    " prints it. It is neither stored nor logged.",
  ];
  return clustersPage(
    "join",
    card(
      "Join a cluster",
      form(
        plan,
        fields(field("Name", name), field("Labels", labels)),
        field("Kubeconfig", kubeconfig, hint),
        fields(field("Context", context), field("Provider", provider), field("Region", region), field("Zones", zones)),
        row(submitButton("Preview join")),
      ),
    ),
  );
}

/** @param {JoinResult} result */
const arrivals = (result) =>
  part(
    "What Karmada will send there",
    result.arrivals.length === 0
      ? muted("Nothing.")
      : table("Arrivals", result.arrivals, [
          ["Object", ({ object }) => objectName(object)],
          ["By the policy", ({ policy }) => policy?.name ?? muted("–")],
          ["When", ({ certain }) => (certain ? "At once" : "If the scheduler chooses it")],
        ]),
  );
