// A line chart of counts over time.

import { h, svg } from "./dom.js";
import { formatClock } from "./format.js";

/** @typedef {{time: number, counts: Map<string, number | undefined>}} Sample A count that could not be read is undefined. */

const COLOURS = 6;

/**
 * The path of one series as steps, in a box of 100 by 100. It has a gap where a count is unknown.
 * @param {Sample[]} samples
 * @param {(sample: Sample) => number | undefined} countIn
 * @param {number} most The count at the top.
 */
export function stepPath(samples, countIn, most) {
  const start = samples[0].time;
  const span = (samples.at(-1)?.time ?? start) - start;
  let isDrawing = false;
  const moves = samples.map((sample) => {
    const count = countIn(sample);
    const wasDrawing = isDrawing;
    isDrawing = count !== undefined;
    if (count === undefined) return "";
    const x = span && +((100 * (sample.time - start)) / span).toFixed(2);
    const y = +(100 - (100 * count) / most).toFixed(2);
    return wasDrawing ? `H${x}V${y}` : `M${x} ${y}h0`;
  });
  return moves.join("");
}

/**
 * One line for each name, and a dashed one for their sum.
 * @param {string} label
 * @param {Sample[]} samples At least one.
 */
export function countChart(label, samples) {
  const names = [...new Set(samples.flatMap((sample) => [...sample.counts.keys()]))].sort();
  /** @param {Sample} sample */
  const total = ({ counts }) => {
    const known = [...counts.values()].filter((count) => count !== undefined);
    return known.length > 0 ? known.reduce((sum, count) => sum + count) : undefined;
  };
  const series = [
    ...names.map((name, index) => ({
      name,
      look: `series-${index % COLOURS}`,
      countIn: (/** @type {Sample} */ sample) => sample.counts.get(name),
    })),
    { name: "In all", look: "series-total", countIn: total },
  ];
  const most = Math.max(1, ...samples.map((sample) => total(sample) ?? 0));
  const last = samples[samples.length - 1];
  const lines = series.map(({ look, countIn }) => svg("path", { class: look, d: stepPath(samples, countIn, most) }));
  const legend = series.map(({ name, look, countIn }) =>
    h("li", { class: `dot ${look}` }, name, " ", h("b", {}, countIn(last) ?? "unknown")),
  );
  return h(
    "figure",
    { class: "chart" },
    h("ul", { class: "legend", "aria-label": `${label} now` }, legend),
    h("div", { class: "scale muted" }, h("span", {}, most), h("span", {}, 0)),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${label} over time` },
      lines,
    ),
    h(
      "div",
      { class: "times muted" },
      h("span", {}, formatClock(samples[0].time)),
      h("span", {}, formatClock(last.time)),
    ),
  );
}
