/** @import {Pause} from "../../api/types.js" */
import { formatRef } from "../../ui/format.js";
import { chips } from "../../ui/values.js";

/** @param {Pause} pause */
export const pauseTarget = ({ target }) => (target ? formatRef(target) : "Everything");

/** @param {Pause} pause */
export const heldClusters = ({ allClusters, clusters }) => chips(allClusters ? ["all clusters"] : clusters);

/**
 * It claims no more than was seen in the members.
 * @param {import("../../api/types.js").ResumeResult} result
 */
export function resumeOutcome({ objects }) {
  const has = (/** @type {string} */ state) => objects.some((result) => result.state === state);
  if (objects.length === 0) return "The pause has ended. It held nothing, so nothing was sent.";
  if (has("paused")) return "This pause is lifted, but something else still holds some objects.";
  if (has("unconfirmed")) return "The pause is lifted. That the members have the latest could not be confirmed.";
  return "Resumed. The members have the latest.";
}
