/** @import {Problem} from "../../api/types.js" */
/** @import {Row} from "./fleet-copy.js" */
import { watchResources } from "../../api/gateway.js";
import { noConnection } from "../../api/problem.js";
import { keepReading } from "../../api/streams.js";
import { FleetCopy } from "./fleet-copy.js";

/** Follows one type across the fleet, through broken connections. */
export class LiveList {
  copy = new FleetCopy();
  /** Set from a stream's failure until the next stream has caught up. @type {{problem: Problem, willRetry: boolean} | undefined} */
  outage;

  /**
   * @param {string} type
   * @param {import("../../api/urls.js").Query} query
   * @param {() => void} onChange
   * @param {AbortSignal} signal
   */
  constructor(type, query, onChange, signal) {
    const read = async (/** @type {AbortSignal} */ attempt) => {
      const copy = new FleetCopy();
      for await (const events of watchResources(type, query, attempt)) {
        events.forEach((it) => copy.apply(it));
        // Each stream begins with a snapshot. The old rows stay in sight, as stale, until the new one is whole.
        if (copy.isReady || this.copy.rows.size === 0) [this.copy, this.outage] = [copy, undefined];
        onChange();
      }
      throw noConnection("The gateway closed the stream.");
    };
    /** @type {(problem: Problem, willRetry: boolean) => void} */
    const onFailure = (problem, willRetry) => {
      this.outage = { problem, willRetry };
      onChange();
    };
    keepReading(read, onFailure, signal);
  }

  /** @param {Row} row */
  isStale(row) {
    return this.outage !== undefined || this.copy.clusters.get(row.cluster)?.state === "lost";
  }
}
