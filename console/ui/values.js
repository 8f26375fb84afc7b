// Small pieces that show one value.

/** @import {ObjectRef} from "../api/types.js" */
import { addressOf, appHref, href } from "../routes.js";
import { h } from "./dom.js";
import { capitalized, formatSpan, qualifiedName } from "./format.js";
import { toYaml } from "./yaml.js";

/** @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone */

/** The API's states, of whichever enum, by how they should strike the reader. Any other is plain. */
const STATES = {
  good: [
    "succeeded",
    "managed",
    "released",
    "resumed",
    "healthy",
    "applied",
    "current",
    "tolerated",
    "proven",
    "moved",
  ],
  warn: [
    "waiting",
    "paused",
    "suspended",
    "unconfirmed",
    "changed",
    "missing",
    "leaving",
    "orphaned",
    "unknown",
    "progressing",
    "risk",
  ],
  bad: ["failed", "critical", "failing", "blocked", "deleted", "stranded", "blocker"],
  info: ["queued", "running", "staged", "committed", "releasing", "moves", "moving", "warning"],
};

/** @param {string} state */
export function toneOf(state) {
  return /** @type {Tone} */ (Object.entries(STATES).find(([, states]) => states.includes(state))?.[0] ?? "plain");
}

/**
 * @param {string} text
 * @param {Tone} [tone]
 * @param {string} [title]
 */
export const badge = (text, tone = "plain", title) => h("span", { class: `badge ${tone}`, title }, text);

/** @param {string} state */
export const stateBadge = (state) => badge(capitalized(state), toneOf(state));

/** @param {string[]} texts */
export const chips = (texts) =>
  h(
    "span",
    { class: "chips" },
    texts.map((it) => h("span", { class: "chip" }, it)),
  );

/** @param {import("./dom.js").Child} content */
export const muted = (content) => h("span", { class: "muted" }, content);

/** @param {ObjectRef} object */
export const objectName = (object) => h("span", {}, muted(object.kind), " ", qualifiedName(object));

/**
 * @param {ObjectRef} object
 * @param {string} cluster
 * @param {string} [tab]
 */
export const objectLink = (object, cluster, tab) =>
  h(
    "span",
    {},
    muted(object.kind),
    " ",
    h("a", { href: href("object", { ...addressOf(object, cluster), tab }) }, qualifiedName(object)),
  );

/** @param {ObjectRef} object A template. */
export const appLink = (object) =>
  h("span", {}, muted(object.kind), " ", h("a", { href: appHref(object) }, qualifiedName(object)));

/** @param {Record<string, string>} [labels] */
export const labelChips = (labels = {}) => chips(Object.entries(labels).map(([key, value]) => `${key}=${value}`));

/**
 * "5m ago" or "in 2h", kept current.
 * @param {string | undefined} time
 */
export function relativeTime(time) {
  return time ? h("time", { datetime: time, title: new Date(time).toLocaleString() }, distanceTo(time)) : muted("–");
}

/** @param {string} time */
function distanceTo(time) {
  const elapsed = Date.now() - Date.parse(time);
  if (Math.abs(elapsed) < 60_000) return elapsed < -10_000 ? "within a minute" : "just now";
  return elapsed < 0
    ? `in ${formatSpan(-elapsed)}`
    : `${formatSpan(Math.floor(elapsed / 60_000) * 60_000).replace("60s", "1m")} ago`;
}

export function keepAgesCurrent() {
  setInterval(() => {
    for (const time of document.querySelectorAll("time")) time.textContent = distanceTo(time.dateTime);
  }, 10_000);
}

/**
 * @param {{label: string, fraction: number, text: string, tone?: Tone, role?: "meter" | "progressbar"}} bar
 */
export function bar({ label, fraction, text, tone = "info", role = "meter" }) {
  const percent = Math.min(100, Math.floor(fraction * 100));
  const level = h("div");
  level.style.width = `${percent}%`;
  return h(
    "div",
    { class: `bar ${tone}`, role, "aria-label": label, "aria-valuenow": percent, "aria-valuetext": text },
    level,
  );
}

/**
 * @param {string} label
 * @param {unknown[]} documents
 */
export const yamlBlock = (label, documents) =>
  h("pre", { class: "code", tabindex: 0, role: "group", "aria-label": label }, documents.map(toYaml).join("\n---\n"));
