// Builds the page from nodes. A string always becomes a text node, so nothing from the API is ever read as markup.

/** @typedef {Node | string | number | false | null | undefined | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] A function under `onclick` or the like is a listener. False leaves one out.
 * @param {Children} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key.slice("on".length), value);
    else if (value !== undefined && value !== false) element.setAttribute(key, value === true ? "" : String(value));
  }
  appendAll(element, children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Children} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  appendAll(element, children);
  return element;
}

/**
 * @param {Element} parent
 * @param {Child} child
 */
function appendAll(parent, child) {
  if (Array.isArray(child)) child.forEach((it) => appendAll(parent, it));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(String(child));
}

/**
 * Replaces what an element holds.
 * @param {Element} parent
 * @param {Children} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  appendAll(parent, children);
}

/**
 * Like `fill`, for content that refreshes under the user. What is unchanged stays in place, with its selection and
 * scroll position; elsewhere the focus and the opened disclosures are carried over.
 * @param {Element} parent
 * @param {Children} children
 */
export function refill(parent, ...children) {
  const fresh = h("div", {}, children);
  const summaryOf = (/** @type {Element} */ details) => details.firstElementChild?.textContent;
  const wasOpen = new Map([...parent.querySelectorAll("details")].map((it) => [summaryOf(it), it.open]));
  for (const details of fresh.querySelectorAll("details"))
    details.open = wasOpen.get(summaryOf(details)) ?? details.open;

  const [before, after] = [[...parent.childNodes], [...fresh.childNodes]];
  keepingFocus(parent, () => {
    if (before.length !== after.length) return fill(parent, after);
    before.forEach((node, index) => node.isEqualNode(after[index]) || node.replaceWith(after[index]));
  });
}

/**
 * If `change` removes the focused control, gives the focus to the one that takes its place.
 * @param {Element} parent
 * @param {() => void} change
 */
export function keepingFocus(parent, change) {
  const focused = document.activeElement;
  if (!focused || !parent.contains(focused)) return change();
  const identify = (/** @type {Element} */ it) =>
    it.getAttribute("name") ?? `${it.tagName} ${it.ariaLabel ?? it.textContent}`;
  const lookalikes = () => [...parent.querySelectorAll(FOCUSABLE)].filter((it) => identify(it) === identify(focused));
  const position = lookalikes().indexOf(focused);
  change();
  const successor = focused.isConnected ? undefined : lookalikes()[position];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
  if (successor instanceof HTMLInputElement && successor.type === "text")
    successor.selectionStart = successor.value.length;
}

/**
 * Saves a file.
 * @param {string} fileName
 * @param {Blob} content
 */
export function download(fileName, content) {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
