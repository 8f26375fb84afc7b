/** @import {AdoptionRequest} from "../../api/types.js" */
import { groupBy } from "../../ui/format.js";

/**
 * One migration for several apps of a namespace.
 * @param {AdoptionRequest[]} requests
 */
export function joinAdoptions(requests) {
  /** @type {<T>(lists: (T[] | undefined)[]) => T[]} */
  const union = (lists) =>
    groupBy(
      lists.flatMap((list) => list ?? []),
      (value) => JSON.stringify(value),
    ).map(([, [first]]) => first);
  return {
    namespace: requests[0].namespace,
    clusters: union(requests.map(({ clusters }) => clusters)),
    resources: union(requests.map(({ resources }) => resources)),
    related: union(requests.map(({ related }) => related)),
  };
}
