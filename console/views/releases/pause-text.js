/** @import {Pause} from "../../api/types.js" */
import { formatRef } from "../../ui/format.js";
import { chips } from "../../ui/values.js";

/** @param {Pause} pause */
export const pauseTarget = ({ target }) => (target ? formatRef(target) : "Everything");

/** @param {Pause} pause */
export const heldClusters = ({ allClusters, clusters }) => chips(allClusters ? ["all clusters"] : clusters);
