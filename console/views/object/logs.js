// Follows a container's log.

/** @import {Address} from "../../api/gateway.js" */
/** @import {LogLine} from "../../api/types.js" */
import { describeResource, streamPodLogs } from "../../api/gateway.js";
import { keepReading } from "../../api/streams.js";
import { addressOf, go, parseHash, remember } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { formatNumber } from "../../ui/format.js";
import { button, checkbox, select, textInput } from "../../ui/forms.js";
import { row } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { notice, problemNotice } from "../../ui/notices.js";
import { badge } from "../../ui/values.js";

const TAIL = 1000;
const MOST_LINES = 5000;
const MOST_OFFERED = 8;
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

  // Whoever has scrolled up is reading, and is left there. A filter moves the end, so only a scroll upwards counts.
  let [isFollowing, lastTop] = [true, 0];
  output.addEventListener("scroll", () => {
    const isAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 40;
    if (isAtEnd || output.scrollTop < lastTop) isFollowing = isAtEnd;
    lastTop = output.scrollTop;
  });

  function keepToEnd() {
    if (isFollowing) output.scrollTop = output.scrollHeight;
    lastTop = output.scrollTop;
  }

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
    keepToEnd();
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
    const lines = batch
      .slice(-MOST_LINES)
      .map(({ time, text }) =>
        h(
          "div",
          {},
          h("span", { class: "log-time" }, time && `${time.slice(0, 19)}Z`, " "),
          h("span", {}, text.replace(COLOUR_CODES, "")),
        ),
      );
    applyFilter(lines);
    output.append(...lines);
    for (let excess = output.childElementCount - MOST_LINES; excess > 0; excess--) output.firstChild?.remove();
    keepToEnd();
  }

  /** @param {AbortSignal} attempt */
  async function read(attempt) {
    const options = { container: query.container, previous: previous.input.checked, follow: !previous.input.checked };
    let isFirst = true;
    for await (const batch of streamPodLogs(pod, { ...options, tail: TAIL, timestamps: true }, attempt)) {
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
  // Reading a log takes no right to the pod itself, so this may fail.
  const described = optional(describeResource(pod, signal)).then(({ answer }) => answer);
  const successors = h("div");
  described.then((answer) => answer && offerContainers(container, answer.object));
  keepReading(read, onFailure, signal).then(async () => {
    const owner = (await described)?.owners.at(-1);
    if (owner && !previous.input.checked) fill(successors, otherPods(pod, owner, signal));
  });
  const controls = h("div", { class: "grid-bar" }, state, times.element, previous.element, container, filter);
  return [failure, successors, h("div", { class: "card flush" }, controls, output)];
}

/**
 * The pods that the owner has now, for when this one has been replaced.
 * @param {Address} pod
 * @param {import("../../api/types.js").ObjectRef} owner
 * @param {AbortSignal} signal
 */
function otherPods(pod, owner, signal) {
  /** @param {import("../../api/types.js").Description} described */
  function draw({ pods }) {
    // A StatefulSet's new pod has the old one's name, so the address needs something new.
    const follow = (/** @type {string} */ name) =>
      button(
        `Follow ${name}`,
        () => go("object", { ...parseHash(location.hash).query, name, from: Date.now() }),
        "small",
      );
    const running = pods.filter(({ status }) => status !== "Terminating").slice(0, MOST_OFFERED);
    return (
      running.length > 0 &&
      notice("info", `${owner.kind} ${owner.name} has these pods now`, row(running.map(({ name }) => follow(name))))
    );
  }
  return loader({ read: () => describeResource(addressOf(owner, pod.cluster), signal), draw, signal, everyMs: 3000 })
    .element;
}

/**
 * @param {HTMLSelectElement} choice
 * @param {import("../../api/types.js").Manifest} pod
 */
function offerContainers(choice, { metadata, spec }) {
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
