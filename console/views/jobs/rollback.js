// Undoing a job: a migration is released, a move comes back, and a rollout returns to the version that was paused.

/** @import {Job, MemberImpact, RollbackPlan} from "../../api/types.js" */
import { steerJob } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { effectList } from "../../ui/effects.js";
import { button } from "../../ui/forms.js";
import { part } from "../../ui/layout.js";
import { emptyState, notice } from "../../ui/notices.js";
import { reviewJob } from "../../ui/review.js";
import { table } from "../../ui/table.js";
import { chips, objectName } from "../../ui/values.js";
import { STOP_FIRST } from "../inputs.js";
import { movePlan } from "../move-plan.js";
import { skippedList } from "../object-tables.js";
import { hasEnded, titleOf } from "./job-text.js";

/** By kind of job: the word for its undoing, and the states of the objects that are left to undo. @type {Record<string, [string, string[]]>} */
const UNDOING = {
  migration: ["Roll back", ["managed", "committed"]],
  handover: ["Roll back", ["managed", "committed"]],
  move: ["Bring back", ["moved", "moving", "unconfirmed"]],
  drain: ["Bring back", ["moved", "moving", "unconfirmed"]],
  rollout: ["Undo", ["healthy", "resumed", "unconfirmed"]],
};

/**
 * @param {Job} job
 * @param {AbortSignal} signal
 */
export function rollbackButton(job, signal) {
  const [action, states] = UNDOING[job.kind] ?? ["", []];
  if (!hasEnded(job) || !job.objects?.some(({ state }) => states.includes(state))) return undefined;
  const send = steerJob(job.id, "rollback");
  const variation =
    action === "Bring back"
      ? { label: STOP_FIRST, send: steerJob(job.id, "rollback", { stopFirst: true }) }
      : undefined;
  return button(`${action}…`, () =>
    reviewJob({
      title: titleOf(action, job),
      action,
      send,
      variation,
      draw: rollbackPlan,
      isPointless: isEmptyRollback,
      signal,
    }),
  );
}

/** @param {RollbackPlan & {impact: MemberImpact[]}} plan */
export const isEmptyRollback = ({ objects, deletedPolicies, moves = [], restored, impact }) =>
  [objects, deletedPolicies, moves, restored, impact].every((list) => list.length === 0);

/**
 * @param {RollbackPlan} plan
 * @param {MemberImpact[]} impact
 */
export function rollbackPlan(plan, impact) {
  const { objects, skipped, deletedPolicies, narrowedPolicies, moves = [], restored } = plan;
  if (moves.length > 0) return movePlan({ moves, skipped }, impact);
  if (restored.length > 0) {
    const reminder = h("p", {}, "This edits the control plane, so revert it in Git too.");
    return [
      notice("info", "These return to the version that was paused", restored.map(objectName), reminder),
      effectList(impact),
      skippedList(skipped),
    ];
  }
  const policies = [
    ...deletedPolicies.map((policy) => h("p", {}, objectName(policy), " is deleted")),
    ...narrowedPolicies.map(({ policy, clusters }) => h("p", {}, objectName(policy), " loses ", chips(clusters))),
  ];
  const released = [
    notice("info", "These keep running, and Karmada lets go of them", h("p", {}, "Edits made through Karmada stay.")),
    table("Objects to release", objects, [
      ["Object", ({ object }) => objectName(object)],
      ["Clusters", ({ clusters }) => chips(clusters)],
      [
        "On the control plane",
        ({ keepsTemplate }) => (keepsTemplate ? "Template stays, for other clusters" : "Template removed"),
      ],
    ]),
  ];
  const changes = impact.filter(({ fate, differences }) => fate !== "released" || differences.length > 0);
  return [
    objects.length > 0 ? released : emptyState("There is nothing left to take back"),
    changes.length > 0 && effectList(changes, "What else changes in the members"),
    policies.length > 0 && part("Policies", policies),
    skippedList(skipped),
  ];
}
