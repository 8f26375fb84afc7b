// Prints JSON as YAML, which is how operators read Kubernetes objects.

// Only text that no YAML version reads as anything else goes unquoted.
const PLAIN = /^[A-Za-z_/](?:[\w./@=+-]|[: ](?=[\w./]))*$/;
const KEYWORD = /^(?:true|false|null|yes|no|on|off|y|n)$/i;
// JSON leaves these as they are, while YAML forbids them or takes them for line breaks.
const UNSAFE = /[\x7f-\x9f\u2028\u2029\ufeff]/g;
// A block needs lines of printable text, of which the first is not indented, and at most one final line feed.
const BLOCK = /^(?!\s)(?:\n|[^\p{C}\u2028\u2029])*[^\s\p{C}]\n?$/u;

/** @param {unknown} value */
export function toYaml(value) {
  return linesOf(value).join("\n");
}

/**
 * @param {unknown} value
 * @returns {string[]}
 */
function linesOf(value) {
  if (typeof value === "string") return textLines(value);
  if (!isFilled(value)) return [JSON.stringify(value) ?? "null"];
  if (Array.isArray(value)) {
    return value.flatMap((item) => linesOf(item).map((line, index) => (index === 0 ? "- " : "  ") + line));
  }
  return Object.entries(value).flatMap(([key, item]) => {
    const lines = linesOf(item);
    if (!isFilled(item)) return [`${scalar(key)}: ${lines[0]}`, ...lines.slice(1).map(indented)];
    return [`${scalar(key)}:`, ...(Array.isArray(item) ? lines : lines.map(indented))];
  });
}

/** @param {string} text */
function textLines(text) {
  if (!text.includes("\n") || !BLOCK.test(text)) return [scalar(text)];
  return [text.endsWith("\n") ? "|" : "|-", ...text.replace(/\n$/, "").split("\n")];
}

/** @param {string} text */
const scalar = (text) => (PLAIN.test(text) && !KEYWORD.test(text) ? text : quoted(text));

/** @param {string} text */
const quoted = (text) =>
  JSON.stringify(text).replace(UNSAFE, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {string} line */
const indented = (line) => `  ${line}`;

/**
 * @param {unknown} value
 * @returns {value is object}
 */
function isFilled(value) {
  return typeof value === "object" && value !== null && Object.keys(value).length > 0;
}
