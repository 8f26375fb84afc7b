import { badge } from "../ui/values.js";

/** @param {import("../api/types.js").Cluster} cluster */
export function clusterBadges({ ready, cordoned, leaving }) {
  return [
    ready ? badge("Ready", "good") : badge("Not ready", "bad"),
    cordoned && badge("Cordoned", "warn"),
    leaving && badge("Leaving", "warn"),
  ];
}
