import { h } from "./dom.js";

const SHOWN_MS = 8000;

/** Where the outcome of a write is announced. It outlasts the views. */
export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {string} text */
export function toast(text) {
  const message = toasts.appendChild(h("div", { class: "toast" }, text));
  setTimeout(() => message.remove(), SHOWN_MS);
}
