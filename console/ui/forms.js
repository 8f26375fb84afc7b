/** @import {Attributes, Child, Children} from "./dom.js" */
import { problemOf } from "../api/problem.js";
import { remember } from "../routes.js";
import { fill, h } from "./dom.js";
import { groupBy, parseSpan, splitList } from "./format.js";
import { problemNotice } from "./notices.js";

let lastId = 0;
const newId = () => `control-${++lastId}`;

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {"" | "primary" | "danger" | "quiet" | "small" | "skip"} [look]
 * @param {string} [fullLabel] For a screen reader, where several buttons have the same label.
 */
export const button = (label, onclick, look = "", fullLabel) =>
  h("button", { type: "button", class: `button ${look}`, onclick, "aria-label": fullLabel }, label);

/**
 * @param {string} label
 * @param {"" | "primary" | "danger"} [look]
 */
export const submitButton = (label, look = "primary") =>
  h("button", { type: "submit", class: `button ${look}` }, label);

/**
 * A form that the browser never sends. What `onSubmit` throws is shown at its end.
 * @param {() => unknown} onSubmit
 * @param {Children} content
 */
export function form(onSubmit, ...content) {
  const failure = h("div");
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    fill(failure);
    try {
      await onSubmit();
    } catch (error) {
      fill(failure, problemNotice(problemOf(error)));
    }
  }
  return h("form", { class: "stack", onsubmit }, content, failure);
}

/** @param {Attributes} [attributes] */
export const textInput = (attributes) =>
  h("input", { type: "text", autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {Attributes} [attributes] @param {string} [text] */
export const textArea = (attributes, text) =>
  h("textarea", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", wrap: "off", ...attributes }, text);

/**
 * A field for a length of time. Its `value` gives seconds, as the API knows no days.
 * @param {string} label
 * @param {string} placeholder
 * @param {string} [hint]
 */
export function durationField(label, placeholder, hint) {
  const input = textInput({ placeholder });
  function value() {
    const text = input.value.trim();
    const seconds = parseSpan(text);
    if (text && seconds === undefined)
      throw new Error(`“${label}” must be a length of time, such as 90s, 1h30m or 2d.`);
    return seconds === undefined ? undefined : `${Math.ceil(seconds)}s`;
  }
  return { element: field(label, input, hint), value };
}

/**
 * @param {[value: string, label: string][]} options
 * @param {string | undefined} chosen
 * @param {Attributes} [attributes]
 */
export const select = (options, chosen, attributes) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  control.id = newId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

/** @param {Children} content */
export const fields = (...content) => h("div", { class: "fields" }, content);

/**
 * @param {Child} label
 * @param {Attributes} [attributes]
 */
export function checkbox(label, attributes) {
  const input = h("input", { type: "checkbox", ...attributes });
  return { input, element: h("label", { class: "check" }, input, h("span", {}, label)) };
}

/**
 * A choice of any number.
 * @param {string} legend
 * @param {[value: string, label: string][]} options
 * @param {string[]} chosen
 * @param {string} [hint]
 * @param {string} [name] Its name in the address.
 */
export function checkboxes(legend, options, chosen, hint, name) {
  const boxes = options.map(([value, label]) => checkbox(label, { name, value, checked: chosen.includes(value) }));
  const choices = h(
    "div",
    { class: "choices" },
    boxes.map((it) => it.element),
  );
  return {
    element: h("fieldset", { class: "field" }, h("legend", {}, legend), choices, hint && h("small", {}, hint)),
    values: () => boxes.filter((it) => it.input.checked).map((it) => it.input.value),
  };
}

/**
 * Keeps the named controls of a form in the address, so that Back and a reload find them as they were left.
 * @param {HTMLFormElement} element
 * @param {import("../routes.js").Visit["query"]} query
 */
export function keptInAddress(element, query) {
  const controls = /** @type {HTMLInputElement[]} */ ([...element.querySelectorAll("[name]")]);
  for (const control of controls) {
    const kept = query[control.name];
    if (kept === undefined) continue;
    if (control.type === "checkbox") control.checked = splitList(kept).includes(control.value);
    else control.value = kept;
  }
  element.addEventListener("change", () => {
    const values = groupBy(controls, (control) => control.name).map(([key, group]) => [
      key,
      group
        .filter((control) => control.type !== "checkbox" || control.checked)
        .map((control) => control.value)
        .join(),
    ]);
    remember(Object.fromEntries(values));
  });
  return element;
}

/**
 * Offers values for an input, and returns the list to put beside it. They are a convenience: whoever may not read them
 * can still type, so a failure is passed over.
 * @param {HTMLInputElement} input
 * @param {() => Promise<string[]>} read Called when the input gets the focus.
 */
export function suggestions(input, read) {
  const list = h("datalist", { id: newId() });
  input.setAttribute("list", list.id);
  input.addEventListener("focus", async () => {
    const values = await read().catch(() => []);
    fill(
      list,
      [...new Set(values)].sort().map((value) => h("option", { value })),
    );
  });
  return list;
}
