/** @import {Attributes, Child, Children} from "./dom.js" */
import { problemOf } from "../api/problem.js";
import { fill, h } from "./dom.js";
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

/** @param {Attributes} [attributes] */
export const durationInput = (attributes) =>
  textInput({ pattern: "([0-9.]+(ms|s|m|h|d))+", title: "A duration such as 90s, 10m or 1h30m", ...attributes });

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
 */
export function checkboxes(legend, options, chosen, hint) {
  const boxes = options.map(([value, label]) => checkbox(label, { value, checked: chosen.includes(value) }));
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
