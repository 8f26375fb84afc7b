/** @import {Subject} from "./app.js" */
import { createMove } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { checkbox, checkboxes, form, submitButton } from "../../ui/forms.js";
import { row } from "../../ui/layout.js";
import { reviewJob } from "../../ui/review.js";
import { clusterOptions, moveOptions } from "../inputs.js";
import { movePlan } from "../move-plan.js";

const WHILE_BOTH_RUN = "while both sides run, so that traffic can be shifted";
const WHILE_STOPPED = "while it is stopped, so that data can be copied. It stays down until then";

/** @param {Subject} subject */
export function moveForm({ template, trace, placed, signal }) {
  const members = trace.clusters.map(({ name, stale }) => ({ name, ready: !stale }));
  const from = checkboxes(
    "From",
    clusterOptions(members.filter(({ name }) => placed.includes(name))),
    [],
    "With none, it spreads.",
  );
  const to = checkboxes("To", clusterOptions(members), [], "With none, it only withdraws.");
  const options = moveOptions();
  const moment = h("span", {}, WHILE_BOTH_RUN);
  const approval = checkbox(["Wait for approval ", moment], { checked: true });
  // The wait would then prolong an outage, so it has to be asked for anew.
  options.stopFirst.addEventListener("change", () => {
    moment.textContent = options.stopFirst.checked ? WHILE_STOPPED : WHILE_BOTH_RUN;
    approval.input.checked = !options.stopFirst.checked;
  });

  function plan() {
    const request = {
      workload: template,
      from: from.values(),
      to: to.values(),
      requireApproval: approval.input.checked,
      ...options.values(),
    };
    if (request.from.length + request.to.length === 0) throw new Error("Choose a cluster to leave, or one to go to.");
    const way = [
      request.from.length > 0 && `from ${request.from.join(", ")}`,
      request.to.length > 0 && `to ${request.to.join(", ")}`,
    ];
    reviewJob({
      title: `Move ${template.name} ${way.filter(Boolean).join(" ")}`,
      action: "Start move",
      send: createMove(request),
      draw: movePlan,
      isPointless: ({ moves }) => moves.length === 0,
      signal,
    });
  }

  return form(plan, from.element, to.element, options.element, approval.element, row(submitButton("Preview move")));
}
