/** @import {ClusterStatus, Column, ResourceItem, WatchEvent} from "../../api/types.js" */

/**
 * @typedef {ResourceItem & {key: string, createdAt: number, receivedAt: number}} Row
 * @typedef {ClusterStatus & {state: "loading" | "current" | "lost"}} ClusterState
 */

/** What one watch has reported: its objects, and how far each cluster's can be trusted. */
export class FleetCopy {
  /** @type {Map<string, Row>} */
  rows = new Map();
  /** @type {Map<string, ClusterState>} */
  clusters = new Map();
  /** @type {Column[]} */
  columns = [];
  /** @type {string[]} */
  warnings = [];
  /** Whether the first snapshot is over. */
  isReady = false;

  /** @param {WatchEvent} event */
  apply({ type, item, createdAt, cluster, columns = [], warnings = [] }) {
    if (item) this.#applyToItem(type, item, createdAt);
    else if (cluster) this.#applyToCluster(type, cluster);
    else if (type === "columns") this.columns = columns;
    else if (type === "ready") [this.isReady, this.warnings] = [true, warnings];
  }

  /**
   * @param {string} type
   * @param {ResourceItem} item
   * @param {string} [createdAt]
   */
  #applyToItem(type, item, createdAt = "") {
    // A space sorts before every character of a name, so keys order by cluster, namespace and name.
    const key = `${item.cluster} ${item.namespace} ${item.name}`;
    if (type === "deleted") this.rows.delete(key);
    if (type !== "added" && type !== "modified") return;

    this.rows.set(key, { ...item, key, createdAt: Date.parse(createdAt), receivedAt: Date.now() });
  }

  /**
   * @param {string} type
   * @param {ClusterStatus} cluster
   */
  #applyToCluster(type, cluster) {
    if (type === "left" || type === "resync") {
      for (const row of this.rows.values()) if (row.cluster === cluster.name) this.rows.delete(row.key);
    }
    if (type === "left") this.clusters.delete(cluster.name);
    else if (type === "joined" || type === "resync") this.clusters.set(cluster.name, { ...cluster, state: "loading" });
    else if (type === "synced") this.clusters.set(cluster.name, { ...cluster, state: "current" });
    else if (type === "lost") this.clusters.set(cluster.name, { ...cluster, state: "lost" });
  }
}
