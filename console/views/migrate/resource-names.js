import { splitList } from "../../ui/format.js";

/**
 * Reads `deploy/web, jobs`. An entry without a name stands for its type.
 * @param {string} text
 */
export function resourceNames(text) {
  return splitList(text).map((entry) => {
    const [type, ...name] = entry.split("/");
    return { type, name: name.join("/") };
  });
}
