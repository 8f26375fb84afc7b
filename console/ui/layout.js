// The frames that views are made of.

/** @import {Child, Children} from "./dom.js" */
import { href } from "../routes.js";
import { h } from "./dom.js";
import { formatNumber } from "./format.js";

/**
 * @param {{title: string, lead?: Child, back?: {label: string, href: string}, class?: string}} head
 * @param {Children} content
 */
export function page({ title, lead, back, class: variant = "" }, ...content) {
  const head = h(
    "div",
    { class: "page-head" },
    back && h("a", { class: "back", href: back.href }, back.label),
    h("h1", { tabindex: -1 }, title),
    lead && h("p", { class: "muted" }, lead),
  );
  return h("div", { class: `page ${variant}` }, head, content);
}

/**
 * @param {string | {title: string, aside: Child}} head
 * @param {Children} content
 */
export function card(head, ...content) {
  const { title, aside } = typeof head === "string" ? { title: head, aside: undefined } : head;
  return h(
    "section",
    { class: "card", "aria-label": title },
    h("div", { class: "card-head" }, h("h2", {}, title), aside),
    content,
  );
}

/**
 * A titled part of a card or a dialog.
 * @param {string} title
 * @param {Children} content
 */
export const part = (title, ...content) =>
  h("section", { class: "stack tight", "aria-label": title }, h("h3", {}, title), content);

/**
 * @param {string} summary
 * @param {Children} content
 */
export const disclosure = (summary, ...content) =>
  h("details", {}, h("summary", {}, summary), h("div", { class: "stack tight" }, content));

/** @param {Children} content */
export const row = (...content) => h("div", { class: "row" }, content);

/**
 * Links between the faces of one view.
 * @param {string} label
 * @param {{label: string, href: string, isCurrent: boolean}[]} links
 */
export function tabs(label, links) {
  const anchors = links.map((it) => h("a", { href: it.href, "aria-current": it.isCurrent && "page" }, it.label));
  return h("nav", { class: "tabs", "aria-label": label }, anchors);
}

/**
 * The links to the first and the next page of a list.
 * @param {string} view
 * @param {import("../routes.js").Visit["query"]} query
 * @param {string} nextPageToken
 */
export const pageLinks = (view, query, nextPageToken) =>
  row(
    query.page && h("a", { href: href(view, { ...query, page: undefined }) }, "First page"),
    nextPageToken && h("a", { href: href(view, { ...query, page: nextPageToken }) }, "Next page"),
  );

/**
 * Names with their values. A name without a value is left out.
 * @param {[string, Child][]} entries
 * @param {"facts" | "pairs"} [layout] Side by side, or one to a line.
 */
export function facts(entries, layout = "facts") {
  const given = entries.filter(([, value]) => value !== undefined && value !== false);
  return h(
    "dl",
    { class: layout },
    given.map(([term, value]) => h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );
}

/**
 * Headline figures. A count of zero loses its colour, so that only what is there catches the eye.
 * @param {{label: string, value: number | string, tone?: import("./values.js").Tone}[]} figures
 */
export function tally(figures) {
  const tiles = figures.map(({ label, value, tone = "plain" }) =>
    h(
      "li",
      { class: value === 0 ? "plain" : tone },
      h("strong", {}, typeof value === "number" ? formatNumber(value) : value),
      " ",
      h("span", {}, label),
    ),
  );
  return h("ul", { class: "tally" }, tiles);
}
