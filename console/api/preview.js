// Reads what a write would do from its dry run, or from its refusal, which holds the same plan.

/** @import {Finding, MemberImpact, Problem} from "./types.js" */
import { problemOf } from "./problem.js";

/**
 * @typedef {object} Preview
 * @property {any} [plan] The dry run's answer. Absent if the gateway did not get as far as a plan.
 * @property {string} [planId]
 * @property {MemberImpact[]} impact
 * @property {Finding[]} findings
 * @property {string[]} risks The codes that the write has to accept.
 * @property {Problem} [problem] Why it cannot go ahead, whatever is accepted.
 */

/**
 * @param {() => Promise<any>} dryRun
 * @returns {Promise<Preview>}
 */
export async function preview(dryRun) {
  try {
    const plan = await dryRun();
    // A hand-over and a taint policy keep their findings one level down.
    const { findings = [] } = plan.migration ?? plan.policy ?? plan;
    return { plan, planId: plan.planId, impact: plan.impact ?? [], findings, risks: [] };
  } catch (error) {
    return previewIn(problemOf(error));
  }
}

/**
 * @param {Problem} problem
 * @returns {Preview}
 */
export function previewIn(problem) {
  const { plan, planId, impact = [] } = problem;
  const findings = (problem.findings ?? []).filter((finding) => finding.code !== "PLAN_CHANGED");
  const isBlocked = !planId || findings.some((finding) => finding.severity === "blocker");
  return { plan, planId, impact, findings, risks: riskCodes(findings), problem: isBlocked ? problem : undefined };
}

/** @param {Finding[]} findings */
export const riskCodes = (findings) => [
  ...new Set(findings.filter((finding) => finding.severity === "risk").map((finding) => finding.code)),
];
