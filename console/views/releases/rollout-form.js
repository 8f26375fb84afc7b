import { createRollout } from "../../api/writes.js";
import { h } from "../../ui/dom.js";
import { effectList } from "../../ui/effects.js";
import { groupBy } from "../../ui/format.js";
import { checkbox, durationField, field, fields, form, select, submitButton } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { reviewJob } from "../../ui/review.js";
import { secondPerson } from "../inputs.js";
import { waveItem } from "../jobs/progress.js";
import { pauseTarget } from "./pause-text.js";

/**
 * @param {import("../../api/types.js").Pause} pause
 * @param {string[]} held The clusters in which it holds something.
 * @param {AbortSignal} signal
 */
export function rolloutForm(pause, held, signal) {
  /** @type {[string, string][]} */
  const options = held.map((_, index) => [String(index + 1), `Wave ${index + 1}`]);
  const places = held.map((cluster, index) => ({
    cluster,
    wave: select([...options, ["", "Stays paused"]], String(index + 1)),
  }));
  const soak = durationField("Soak", "None", "For a wave to stay healthy.");
  const timeout = durationField("Timeout", "10m", "For a wave to turn healthy.");
  const second = secondPerson();
  const undo = checkbox("Undo it if a wave fails");
  const approval = checkbox("Wait for approval between waves", { checked: true });

  function plan() {
    const ordered = places.filter((it) => it.wave.value).sort((a, b) => Number(a.wave.value) - Number(b.wave.value));
    if (ordered.length === 0) throw new Error("Put at least one cluster in a wave.");
    const request = {
      pauseId: pause.id,
      waves: groupBy(ordered, (it) => it.wave.value).map(([, group]) => ({ clusters: group.map((it) => it.cluster) })),
      soak: soak.value(),
      timeout: timeout.value(),
      requireOtherApprover: second.input.checked,
      onFailure: undo.input.checked ? "rollback" : "stop",
      requireApproval: approval.input.checked,
      reason: pause.reason,
    };
    reviewJob({
      title: `Roll out ${pauseTarget(pause)}`,
      action: "Start rollout",
      send: createRollout(request),
      draw: (/** @type {import("../../api/types.js").RolloutPlan} */ { waves }, impact) => [
        h(
          "ol",
          { class: "waves", "aria-label": "Waves" },
          waves.map((it, index) => waveItem(it, index)),
        ),
        effectList(impact, "What the waves get"),
      ],
      signal,
    });
  }

  return card(
    "Roll out in waves",
    form(
      plan,
      h(
        "div",
        { class: "fields narrow" },
        places.map((it) => field(it.cluster, it.wave)),
      ),
      fields(soak.element, timeout.element),
      approval.element,
      second.element,
      undo.element,
      row(submitButton("Preview rollout")),
    ),
  );
}
