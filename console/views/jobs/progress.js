// A job's progress bar, and its steps or waves.

/** @import {Job, Step, Wave} from "../../api/types.js" */
import { h } from "../../ui/dom.js";
import { capitalized, countOf } from "../../ui/format.js";
import { row } from "../../ui/layout.js";
import { bar, chips, muted, stateBadge, toneOf } from "../../ui/values.js";
import { hasEnded, wavesOf } from "./job-text.js";

/** @param {Job} job */
export function progress(job) {
  const { steps, state, kind } = job;
  const done = steps.filter((it) => it.state === "succeeded").length;
  const begun = steps.filter((it) => it.state === "running").length;
  const text = `${done} of ${countOf(steps.length, kind === "rollout" ? "wave" : "step")} done`;
  const fraction = state === "succeeded" ? 1 : (done + begun / 2) / (steps.length || 1);
  return [
    bar({ label: "Progress", role: "progressbar", fraction, text, tone: hasEnded(job) ? toneOf(state) : "info" }),
    kind === "rollout" ? waveList(job) : h("ol", { class: "steps", "aria-label": "Steps" }, steps.map(stepItem)),
  ];
}

/** @param {Step} step */
const stepItem = ({ name, state }) =>
  h(
    "li",
    { class: toneOf(state), "aria-current": state === "running" && "step" },
    h("b", { class: `dot ${toneOf(state)}` }, capitalized(name)),
    " ",
    muted(state),
  );

/** @param {Job} job */
function waveList(job) {
  const waves = wavesOf(job);
  const items = job.steps.map((step, index) => {
    const wave = waves[index] ?? { clusters: [] };
    const objects = (job.objects ?? []).filter((it) => wave.clusters.includes(it.cluster));
    const healthy = objects.filter((it) => it.state === "healthy").length;
    return waveItem(
      wave,
      index,
      step.state,
      !wave.labelSelector && muted(`${healthy} of ${countOf(objects.length, "object")} healthy`),
    );
  });
  return h("ol", { class: "waves", "aria-label": "Waves" }, items);
}

/**
 * @param {Wave} wave
 * @param {number} index
 * @param {string} [state] Absent in a plan.
 * @param {import("../../ui/dom.js").Child} [health]
 */
export function waveItem({ clusters, labelSelector, soak, requireApproval }, index, state, health) {
  const after = [soak && `a soak of ${soak}`, requireApproval && "an approval"].filter(Boolean).join(" and ");
  return h(
    "li",
    { class: toneOf(state ?? ""), "aria-label": `Wave ${index + 1}` },
    row(h("b", { class: "grow" }, `Wave ${index + 1}`), state && stateBadge(state)),
    chips(labelSelector ? [...clusters, labelSelector] : clusters),
    health,
    after && muted(`Followed by ${after}`),
  );
}
