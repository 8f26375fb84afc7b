import { listPendingChanges, resumePropagation } from "../../api/gateway.js";
import { go } from "../../routes.js";
import { checkboxes, form, submitButton } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { review } from "../../ui/review.js";
import { muted } from "../../ui/values.js";
import { pauseTarget } from "./pause-text.js";
import { pendingChanges } from "./pending.js";

/** @param {import("../../api/types.js").ResumeResult} result */
const isWhole = ({ partial, objects }) => !partial && objects.every((it) => it.state === "resumed");

/**
 * @param {import("../../api/types.js").Pause} pause
 * @param {string[]} held The clusters in which it holds something.
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function resumeForm(pause, held, onChanged, signal) {
  const choice = checkboxes(
    "Resume in",
    held.map((it) => [it, it]),
    held,
    "The rest stay paused.",
  );

  function plan() {
    const chosen = choice.values();
    if (chosen.length === 0 && held.length > 0) throw new Error("Choose at least one cluster.");
    // Naming none ends the pause, also in the clusters where it holds nothing.
    const request = { pauseId: pause.id, clusters: chosen.length === held.length ? [] : chosen };
    review({
      title: `Resume ${pauseTarget(pause)} in ${request.clusters.join(", ") || "all clusters"}`,
      action: "Resume",
      dryRun: async (accept) => ({
        ...(await resumePropagation({ ...request, accept, dryRun: true })),
        pending: (await listPendingChanges(request)).items,
      }),
      draw: (it) => pendingChanges(it.pending),
      essence: (it) => it.pending,
      send: (accept, requestId) => resumePropagation({ ...request, accept, requestId }),
      usesRequestId: true,
      outcome: (result) =>
        isWhole(result)
          ? "Resumed. The members have the latest."
          : "The pause is lifted, but some objects do not have the latest.",
      onDone: (result) => {
        if (!isWhole(result)) go("job", { id: result.jobId });
        else if (request.clusters.length === 0) go("releases");
        else onChanged();
      },
      signal,
    });
  }

  return card(
    "Resume at once",
    form(plan, held.length > 0 ? choice.element : muted("It holds no object."), row(submitButton("Preview resume"))),
  );
}
