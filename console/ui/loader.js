/** @import {Child} from "./dom.js" */
import { problemOf } from "../api/problem.js";
import { fill, h, refill } from "./dom.js";
import { loadingState, notice, problemNotice } from "./notices.js";
import { relativeTime } from "./values.js";

/**
 * An element that shows what `read` returns, or that it is loading or has failed. When a refresh fails, the last
 * answer stays, marked as out of date.
 * @template T
 * @param {object} source
 * @param {() => Promise<T>} source.read
 * @param {(answer: T) => Child} source.draw
 * @param {AbortSignal} source.signal
 * @param {number} [source.everyMs] How often to read again, while the tab is visible.
 */
export function loader({ read, draw, signal, everyMs }) {
  const trouble = h("div");
  const content = h("div", { class: "stack" }, loadingState());
  let [readAt, timer, isReading, isWantedAgain] = ["", 0, false, false];

  async function refresh() {
    if (signal.aborted) return;
    isWantedAgain = isReading;
    if (isReading) return;
    clearTimeout(timer);
    isReading = true;
    try {
      const answer = await read();
      if (signal.aborted) return;
      refill(content, draw(answer));
      fill(trouble);
      readAt = new Date().toISOString();
    } catch (error) {
      if (signal.aborted) return;
      const problem = problemOf(error);
      if (readAt) refill(trouble, staleNotice(problem, readAt));
      else refill(content, problemNotice(problem, refresh));
    }
    isReading = false;
    if (isWantedAgain) refresh();
    else if (everyMs) timer = setTimeout(() => document.hidden || refresh(), everyMs);
  }

  if (everyMs) document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return { element: h("div", { class: "stack" }, trouble, content), refresh };
}

/**
 * @param {import("../api/types.js").Problem} problem
 * @param {string} readAt
 */
const staleNotice = ({ reason, detail }, readAt) =>
  reason === "NOT_FOUND"
    ? notice(
        "warn",
        "This has been deleted",
        h("p", {}, "Below is how it was when last seen, ", relativeTime(readAt), "."),
      )
    : notice("bad", "This is out of date", h("p", {}, "Last read ", relativeTime(readAt), ". ", detail));

/**
 * For a read that a view can do without: its answer, or its problem.
 * @template T
 * @param {Promise<T>} reading
 * @returns {Promise<{answer?: T, problem?: import("../api/types.js").Problem}>}
 */
export const optional = (reading) =>
  reading.then(
    (answer) => ({ answer }),
    (error) => ({ problem: problemOf(error) }),
  );
