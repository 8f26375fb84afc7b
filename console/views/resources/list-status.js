// Says how far the table can be trusted.

/** @import {LiveList} from "./live-list.js" */
import { h } from "../../ui/dom.js";
import { countOf, formatNumber } from "../../ui/format.js";
import { failedClustersNotice, notice, problemNotice, warningNotice } from "../../ui/notices.js";
import { badge } from "../../ui/values.js";

// In a larger fleet only the clusters that need attention are named.
const MOST_NAMED = 8;

/**
 * @param {LiveList} list
 * @param {number} shown How many rows match the search.
 */
export function listSummary({ copy, outage }, shown) {
  const total = countOf(copy.rows.size, "object");
  const count = h("strong", {}, shown === copy.rows.size ? total : `${formatNumber(shown)} of ${total}`);
  if (outage) return [count, badge(outage.willRetry ? "Reconnecting" : "Stopped", "bad")];
  const clusters = [...copy.clusters.values()].sort((a, b) => a.name.localeCompare(b.name));
  const named = clusters.length > MOST_NAMED ? clusters.filter((it) => it.state !== "current") : clusters;
  const badges = named.map(({ name, state, reason, message }) => {
    if (state === "current") return badge(`${name} live`, "good");
    if (reason === "FORBIDDEN") return badge(`${name}: no access`, "plain", message);
    return state === "loading" ? badge(`${name} loading`) : badge(`${name} failing`, "bad", message);
  });
  return [
    count,
    badges,
    named.length < clusters.length && badge(`${countOf(clusters.length - named.length, "cluster")} live`, "good"),
  ];
}

/**
 * @param {LiveList} list
 * @param {() => void} restart
 */
export function listNotices({ copy, outage }, restart) {
  if (outage && (!outage.willRetry || copy.rows.size === 0)) return problemNotice(outage.problem, restart);
  if (outage) return notice("bad", "These rows are out of date", h("p", {}, outage.problem.detail));
  const lost = [...copy.clusters.values()].filter((it) => it.state === "lost");
  const isDenied = (/** @type {{reason?: string}} */ { reason }) => reason === "FORBIDDEN";
  return [
    failedClustersNotice(
      lost.filter((it) => !isDenied(it)),
      "These clusters' objects are stale or missing",
    ),
    lost.some(isDenied) &&
      notice(
        "plain",
        `You may not read this in ${lost
          .filter(isDenied)
          .map(({ name }) => name)
          .join(", ")}`,
      ),
    warningNotice(copy.warnings),
  ];
}
