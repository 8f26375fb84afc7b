// Follows a container's log.

/** @import {Address} from "../../api/gateway.js" */
/** @import {LogLine} from "../../api/types.js" */
import { describeResource, streamPodLogs } from "../../api/gateway.js";
import { keepReading } from "../../api/streams.js";
import { go, remember } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { formatNumber } from "../../ui/format.js";
import { checkbox, select, textInput } from "../../ui/forms.js";
import { optional } from "../../ui/loader.js";
import { problemNotice } from "../../ui/notices.js";
import { badge } from "../../ui/values.js";

const TAIL = 1000;
const MOST_LINES = 5000;
// eslint-disable-next-line no-control-regex -- These are a terminal's colour codes.
const COLOUR_CODES = /\x1b\[[0-9;]*m/g;

/**
 * @param {Address} pod
 * @param {import("../../routes.js").Visit["query"]} query
 * @param {AbortSignal} signal
 */
export function logPanel(pod, query, signal) {
  const output = h("div", { class: "log", role: "log", tabindex: 0, "aria-label": "Log", "aria-live": "off" });
  const [state, failure] = [h("div", { class: "row grow", role: "status" }, badge("Connecting")), h("div")];
  const container = select([[query.container ?? "", query.container || "Default container"]], undefined, {
    name: "container",
    "aria-label": "Container",
    onchange: reopen,
  });
  const previous = checkbox("Before the last restart", {
    name: "previous",
    checked: query.previous === "true",
    onchange: reopen,
  });
  const times = checkbox("Times", { checked: query.times === "true", onchange: refine });
  const filter = textInput({
    type: "search",
    value: query.filter,
    placeholder: "Filter lines",
    "aria-label": "Filter lines",
    oninput: refine,
  });

  function reopen() {
    go("object", {
      ...pod,
      tab: "logs",
      container: container.value,
      previous: previous.input.checked,
      times: times.input.checked,
      filter: filter.value,
    });
  }

  function refine() {
    remember({ times: times.input.checked, filter: filter.value });
    applyFilter([...output.children]);
  }

  /** @param {Element[]} lines */
  function applyFilter(lines) {
    const wanted = filter.value.toLowerCase();
    output.classList.toggle("with-times", times.input.checked);
    for (const line of lines)
      line.toggleAttribute("hidden", !line.lastChild?.textContent?.toLowerCase().includes(wanted));
  }

  /** @param {LogLine[]} batch */
  function append(batch) {
    // Whoever has scrolled up is reading, and is left there.
    const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    const lines = batch
      .slice(-MOST_LINES)
      .map(({ time, text }) =>
        h(
          "div",
          {},
          h("span", { class: "log-time" }, time?.slice(0, 19), " "),
          h("span", {}, text.replace(COLOUR_CODES, "")),
        ),
      );
    applyFilter(lines);
    output.append(...lines);
    for (let excess = output.childElementCount - MOST_LINES; excess > 0; excess--) output.firstChild?.remove();
    if (isAtEnd) output.scrollTop = output.scrollHeight;
  }

  async function read() {
    const options = { container: query.container, previous: previous.input.checked, follow: !previous.input.checked };
    let isFirst = true;
    for await (const batch of streamPodLogs(pod, { ...options, tail: TAIL, timestamps: true }, signal)) {
      if (isFirst) {
        // A new stream repeats the tail.
        fill(output);
        fill(failure);
        fill(
          state,
          badge("Following", "good"),
          h("span", { class: "muted" }, `from the last ${formatNumber(TAIL)} lines`),
        );
      }
      isFirst = false;
      append(batch);
    }
    fill(state, badge("The log has ended"));
  }

  /** @type {(problem: import("../../api/types.js").Problem, willRetry: boolean) => void} */
  const onFailure = (problem, willRetry) => {
    fill(state, badge(willRetry ? "Reconnecting" : "Stopped", "bad"));
    fill(failure, problemNotice(problem));
  };
  keepReading(read, onFailure, signal);
  offerContainers(container, pod, signal);
  const controls = h("div", { class: "grid-bar" }, state, times.element, previous.element, container, filter);
  return [failure, h("div", { class: "card flush" }, controls, output)];
}

/**
 * Reading a log takes no right to the pod itself, so the choice may stay at the default.
 * @param {HTMLSelectElement} choice
 * @param {Address} pod
 * @param {AbortSignal} signal
 */
async function offerContainers(choice, pod, signal) {
  const { answer } = await optional(describeResource(pod, signal));
  if (!answer) return;
  const { metadata, spec } = answer.object;
  /** @type {string[]} */
  const names = [...spec.containers, ...(spec.initContainers ?? []), ...(spec.ephemeralContainers ?? [])].map(
    (it) => it.name,
  );
  const chosen = choice.value || metadata.annotations?.["kubectl.kubernetes.io/default-container"];
  fill(
    choice,
    names.map((it) => h("option", { selected: it === chosen }, it)),
  );
}
