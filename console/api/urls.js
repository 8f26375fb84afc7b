// Builds the API's addresses so that no name can become a path or a parameter of its own.

/** @typedef {Record<string, string | number | boolean | string[] | undefined>} Query */

/**
 * A template tag that makes each value exactly one path segment.
 * @param {TemplateStringsArray} literals
 * @param {...string} values
 */
export function path(literals, ...values) {
  const segments = values.map((value) => {
    // Browsers resolve dot segments even when they are escaped.
    if (/^\.{0,2}$/.test(value)) throw new Error(`"${value}" is not a valid name.`);
    return encodeURIComponent(value);
  });
  return String.raw(literals, ...segments);
}

/**
 * `?a=1&b=2`, without the parameters that are empty or false. A list repeats its parameter.
 * @param {Query} query
 */
export function queryString(query) {
  const parameters = new URLSearchParams();
  for (const [key, values] of Object.entries(query)) {
    for (const value of [values].flat()) {
      if (value !== undefined && value !== "" && value !== false) parameters.append(key, String(value));
    }
  }
  const text = parameters.toString();
  return text && `?${text}`;
}
