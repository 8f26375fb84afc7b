import { createRollout, listPendingChanges } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { groupBy } from "../../ui/format.js";
import { checkbox, durationInput, field, fields, form, select, submitButton } from "../../ui/forms.js";
import { card, part, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { waveItem } from "../jobs/progress.js";
import { pauseTarget } from "./pause-text.js";
import { pendingChanges } from "./pending.js";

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
  const [soak, timeout] = [durationInput({ placeholder: "None" }), durationInput({ placeholder: "10m" })];
  const approval = checkbox("Wait for approval between waves", { checked: true });

  function plan() {
    const ordered = places.filter((it) => it.wave.value).sort((a, b) => Number(a.wave.value) - Number(b.wave.value));
    if (ordered.length === 0) throw new Error("Put at least one cluster in a wave.");
    const request = {
      pauseId: pause.id,
      waves: groupBy(ordered, (it) => it.wave.value).map(([, group]) => ({ clusters: group.map((it) => it.cluster) })),
      soak: soak.value || undefined,
      timeout: timeout.value || undefined,
      requireApproval: approval.input.checked,
      reason: pause.reason,
    };
    review({
      title: `Roll out ${pauseTarget(pause)}`,
      action: "Start rollout",
      dryRun: async (accept) => ({
        ...(await createRollout({ ...request, accept, dryRun: true })),
        pending: (await listPendingChanges({ pauseId: pause.id, clusters: ordered.map((it) => it.cluster) })).items,
      }),
      draw: ({ waves, pending }) => [
        h(
          "ol",
          { class: "waves", "aria-label": "Waves" },
          waves.map((it, index) => waveItem(it, index)),
        ),
        part("What the waves get", pendingChanges(pending)),
      ],
      essence: (it) => it.pending,
      send: (accept, requestId) => createRollout({ ...request, accept, requestId }),
      usesRequestId: true,
      onDone: ({ id }) => go("job", { id }),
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
      fields(
        field("Soak", soak, "For a wave to stay healthy."),
        field("Timeout", timeout, "For a wave to turn healthy."),
      ),
      row(submitButton("Preview rollout"), approval.element),
    ),
  );
}
