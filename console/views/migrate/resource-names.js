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

/**
 * Like `resourceNames`, where each entry needs its name.
 * @param {string} text
 */
export function namedObjects(text) {
  const objects = resourceNames(text);
  const partial = objects.find(({ type, name }) => !type || !name);
  if (partial)
    throw new Error(
      `Give each object as type/name, such as deploy/web. “${partial.type || partial.name}” is only one of them.`,
    );
  return objects;
}
