// Empties a member, and fills it again.

import { actOnCluster } from "../../api/writes.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { splitList } from "../../ui/format.js";
import { checkbox, checkboxes, durationField, field, fields, form, submitButton, textInput } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { reviewJob } from "../../ui/review.js";
import { muted } from "../../ui/values.js";
import { ALL_NAMESPACES } from "../../viewer.js";
import { clusterOptions, moveOptions, STOP_FIRST } from "../inputs.js";
import { movePlan } from "../move-plan.js";

/**
 * @param {string} name
 * @param {import("../inputs.js").Member[]} members
 * @param {AbortSignal} signal
 */
export function drainForm(name, members, signal) {
  const to = checkboxes(
    "To",
    clusterOptions(members.filter((member) => member.name !== name)),
    [],
    "With none, each workload goes wherever its policy allows.",
  );
  const namespaces = textInput({ placeholder: "All" });
  const options = moveOptions();
  function plan() {
    const request = { to: to.values(), namespaces: splitList(namespaces.value), ...options.values() };
    reviewJob({
      title: `Drain ${name}`,
      action: "Start drain",
      send: actOnCluster(name, "drain", request),
      draw: movePlan,
      signal,
    });
  }
  return card(
    "Drain",
    form(
      plan,
      muted(`It cordons ${name} and moves everything off. New pods are ready before the old ones go.`),
      to.element,
      field("Only these namespaces", namespaces),
      options.element,
      row(submitButton("Preview drain")),
    ),
  );
}

/**
 * @param {string} name
 * @param {AbortSignal} signal
 */
export function failbackForm(name, signal) {
  const readyFor = durationField("Once it has been ready for", "No wait");
  const stopFirst = checkbox(STOP_FIRST);
  function plan() {
    const send = actOnCluster(name, "failback", { readyFor: readyFor.value(), stopFirst: stopFirst.input.checked });
    reviewJob({ title: `Bring back to ${name} what failed over`, action: "Bring back", send, draw: movePlan, signal });
  }
  const drains = h("a", { href: href("jobs", { kind: "drain", namespace: ALL_NAMESPACES }) }, "its job");
  return card(
    "Bring back",
    form(
      plan,
      h(
        "p",
        { class: "muted" },
        "This returns what Karmada's failover has moved to a backup group. A drain is brought back from ",
        drains,
        ".",
      ),
      fields(readyFor.element),
      stopFirst.element,
      row(submitButton("Preview return", "")),
    ),
  );
}
