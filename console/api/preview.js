// Learns what a write would do. The gateway refuses even a dry run until its risks are accepted, so the dry run is
// repeated with them accepted. That writes nothing, and the person still has to accept each for the real call.

/** @import {Finding, Problem} from "./types.js" */
import { problemOf } from "./problem.js";

/**
 * @template Plan
 * @typedef {object} Preview
 * @property {Plan} [plan] Absent if the write cannot go ahead.
 * @property {Problem} [problem] Why it cannot.
 * @property {Finding[]} findings
 * @property {string[]} risks The codes that the real call has to accept.
 */

/**
 * @template {{findings?: Finding[]}} Plan
 * @param {(accept: string[]) => Promise<Plan>} dryRun
 * @returns {Promise<Preview<Plan>>}
 */
export async function preview(dryRun) {
  /** @type {Finding[]} */
  let known = [];
  for (;;) {
    const accepted = riskCodes(known);
    try {
      const plan = await dryRun(accepted);
      const findings = withEarlierRisks(plan.findings ?? [], known);
      return { plan, findings, risks: riskCodes(findings) };
    } catch (error) {
      const problem = problemOf(error);
      known = withEarlierRisks(problem.findings ?? [], known);
      const isBlocked = problem.reason !== "REFUSED" || known.some((it) => it.severity === "blocker");
      if (isBlocked || riskCodes(known).length === accepted.length) return { problem, findings: known, risks: [] };
    }
  }
}

/**
 * What the person agreed to. `accept` takes codes alone, so it would also cover an object that became at risk later.
 * @param {Finding[]} findings
 */
export function riskFingerprint(findings) {
  const risks = findings.filter((it) => it.severity === "risk");
  return risks
    .map((it) => JSON.stringify([it.code, it.cluster, it.object, it.differences]))
    .sort()
    .join();
}

/** @param {Finding[]} findings */
function riskCodes(findings) {
  return [...new Set(findings.filter((it) => it.severity === "risk").map((it) => it.code))];
}

/**
 * No risk is accepted unseen, even if the answer that accepts it no longer lists it.
 * @param {Finding[]} latest
 * @param {Finding[]} earlier
 */
function withEarlierRisks(latest, earlier) {
  const listed = riskCodes(latest);
  return [...latest, ...earlier.filter((it) => it.severity === "risk" && !listed.includes(it.code))];
}
