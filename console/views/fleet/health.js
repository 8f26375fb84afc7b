// What is wrong now, each problem with its next step.

/** @import {Health, HealthItem} from "../../api/types.js" */
import { getHealth } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h } from "../../ui/dom.js";
import { capitalized, countOf } from "../../ui/format.js";
import { card, pageLinks, row } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { stepButtons } from "../../ui/next-steps.js";
import { notice, warningNotice } from "../../ui/notices.js";
import { ownSentence, ownWords } from "../../ui/own-words.js";
import { longList } from "../../ui/table.js";
import { badge, chips, muted, relativeTime } from "../../ui/values.js";

const PAGE_SIZE = 20;
const TONES = /** @type {const} */ ({ critical: "bad", warning: "warn", notice: "info" });

/**
 * @param {string} namespace
 * @param {import("../../routes.js").Visit} visit
 */
export function healthCard(namespace, { query, signal }) {
  /** @param {Health} health */
  function draw({ items, counts, partial, warnings, nextPageToken }) {
    const total = counts.reduce((sum, { count }) => sum + count, 0);
    return [
      total === 0 &&
        (partial ? notice("warn", "Nothing is wrong in what could be read") : notice("good", "Nothing is wrong")),
      total > items.length &&
        row(h("b", {}, countOf(total, "problem")), chips(counts.map(({ code, count }) => `${count} ${code}`))),
      longList("Problems", items, problem),
      pageLinks("fleet", query, nextPageToken),
      warningNotice(warnings),
    ];
  }
  const read = () => getHealth({ namespace, pageSize: PAGE_SIZE, pageToken: query.page }, signal);
  return card("What is wrong now", loader({ read, draw, signal, everyMs: 10_000 }).element);
}

/** @param {HealthItem} item */
function problem(item) {
  const { code, urgency, message, nextStep, since, jobId, pauseId } = item;
  const record = jobId ? ["job", jobId] : pauseId && ["pause", pauseId];
  return [
    row(
      badge(capitalized(urgency), TONES[urgency]),
      h("code", { class: "grow" }, code),
      since && muted(relativeTime(since)),
    ),
    h("p", {}, ownSentence(message)),
    row(
      h("span", { class: "muted advice" }, ownWords(nextStep)),
      record
        ? h("a", { class: "button small", href: href(record[0], { id: record[1] }) }, `Open the ${record[0]}`)
        : stepButtons([item]),
    ),
  ];
}
