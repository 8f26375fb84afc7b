/** @import {ResumeResult} from "../../api/types.js" */
import { resumePropagation } from "../../api/writes.js";
import { go, href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { effectList } from "../../ui/effects.js";
import { checkboxes, form, submitButton } from "../../ui/forms.js";
import { card, row } from "../../ui/layout.js";
import { notice } from "../../ui/notices.js";
import { review } from "../../ui/review.js";
import { muted } from "../../ui/values.js";
import { pauseTarget, resumeOutcome } from "./pause-text.js";

/** @param {ResumeResult} plan */
const hasEnded = ({ pauses }) => pauses.every(({ endedAt }) => endedAt);

/**
 * @param {import("../../api/types.js").Pause} pause
 * @param {string[]} held The clusters in which it holds something.
 * @param {() => void} onChanged
 * @param {AbortSignal} signal
 */
export function resumeForm(pause, held, onChanged, signal) {
  const choice = checkboxes(
    "Resume in",
    held.map((cluster) => [cluster, cluster]),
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
      send: resumePropagation(request),
      usesRequestId: true,
      draw: (/** @type {ResumeResult} */ answer, impact) =>
        hasEnded(answer)
          ? notice(
              "warn",
              "Someone has lifted this pause already",
              h("a", { href: href("releases") }, "See whether another holds it now"),
            )
          : effectList(impact),
      isPointless: hasEnded,
      outcome: resumeOutcome,
      onDone: (/** @type {ResumeResult} */ { objects, jobId }) => {
        if (objects.some(({ state }) => state !== "resumed")) go("job", { id: jobId });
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
