/** @import {JobEvent} from "../../api/types.js" */
import { streamJobEvents } from "../../api/gateway.js";
import { keepReading } from "../../api/streams.js";
import { fill, h } from "../../ui/dom.js";
import { formatClock } from "../../ui/format.js";
import { card } from "../../ui/layout.js";
import { problemNotice } from "../../ui/notices.js";

/**
 * A job's events. A stream that is opened again goes on from the last one that was seen.
 * @param {string} id
 * @param {() => void} onEvents
 * @param {AbortSignal} signal
 */
export function eventLog(id, onEvents, signal) {
  const lines = h("ol", { class: "events", tabindex: 0, "aria-label": "Events" });
  const failure = h("div");
  const element = card("Log", failure, lines);
  element.hidden = true;
  /** @type {JobEvent | undefined} */
  let last;
  let [isReading, hasReadToEnd] = [false, false];

  /** @param {AbortSignal} attempt */
  async function read(attempt) {
    for await (const events of streamJobEvents(id, last?.id, attempt)) {
      fill(failure);
      if (events.length === 0) continue;
      const isAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
      events.forEach((it) => lines.append(eventLine(it)));
      if (isAtEnd) lines.scrollTop = lines.scrollHeight;
      last = events.at(-1);
      onEvents();
    }
  }

  /**
   * Opens the stream if there may be more to read, as after a retry.
   * @param {boolean} hasJobEnded
   */
  async function follow(hasJobEnded) {
    element.hidden = false;
    if (isReading || (hasJobEnded && hasReadToEnd)) return;
    isReading = true;
    await keepReading(read, (problem) => fill(failure, problemNotice(problem)), signal);
    [isReading, hasReadToEnd] = [false, hasJobEnded];
  }

  return { element, follow };
}

/** @param {JobEvent} event */
function eventLine({ time, step, message }) {
  return h(
    "li",
    {},
    h("span", { class: "muted", title: time }, formatClock(time)),
    h("b", {}, step),
    h("span", {}, message),
  );
}
