// What surrounds every view: the navigation, the namespace, what awaits the user, and the theme.

import { signOut } from "./auth/session.js";
import { href } from "./routes.js";
import { h } from "./ui/dom.js";
import { button, field, textInput } from "./ui/forms.js";
import { icon } from "./ui/icons.js";
import { toasts } from "./ui/toasts.js";
import { chooseNamespace, namespaceChanges, viewer } from "./viewer.js";
import { nameSuggestions } from "./views/inputs.js";
import { awaitingApproval } from "./views/jobs/awaiting.js";

const THEME_KEY = "karmada-gateway.theme";
const SECTIONS = /** @type {const} */ ([
  ["fleet", "Fleet"],
  ["apps", "Apps"],
  ["resources", "Resources"],
  ["migrate", "Migrate"],
  ["releases", "Releases"],
  ["failover", "Clusters"],
  ["jobs", "Jobs"],
  ["audit", "Audit"],
]);

/** Without a stored choice, the style sheet follows the system. */
export function applyStoredTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, next);
  applyStoredTheme();
}

function namespaceChoice() {
  const input = textInput({
    value: viewer.namespace,
    placeholder: viewer.seesAllNamespaces ? "All namespaces" : "Your namespace",
    onchange: () => chooseNamespace(input.value.trim()),
  });
  namespaceChanges.addEventListener("change", () => (input.value = viewer.namespace));
  const offered =
    viewer.seesAllNamespaces && nameSuggestions(input, () => ({ type: "namespaces" }), new AbortController().signal);
  return h("div", { class: "scope" }, field("Working in", input), offered);
}

/** @param {import("./api/types.js").Identity} identity */
export function createShell(identity) {
  const main = h("main");
  const sections = SECTIONS.filter(
    ([view]) => (view !== "failover" || viewer.seesClusters) && (view !== "audit" || viewer.seesAudit),
  );
  const links = sections.map(([view, label]) => h("a", { href: href(view) }, icon(view), label));
  /** @type {(symbol: "theme" | "leave", label: string, onclick: () => void) => HTMLElement} */
  const iconButton = (symbol, label, onclick) =>
    h(
      "button",
      { type: "button", class: "button quiet square", "aria-label": label, title: label, onclick },
      icon(symbol),
    );
  const sidebar = h(
    "header",
    { class: "sidebar" },
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }), "Karmada Gateway"),
    namespaceChoice(),
    h("nav", { "aria-label": "Main" }, links),
    awaitingApproval(),
    h(
      "div",
      { class: "account" },
      h("span", { class: "user", title: [identity.user, ...identity.groups].join("\n") }, identity.user),
      iconButton("theme", "Switch between light and dark", switchTheme),
      iconButton("leave", "Sign out", signOut),
    ),
  );
  const skip = button("Skip to content", () => main.querySelector("h1")?.focus(), "skip");
  document.body.replaceChildren(skip, h("div", { class: "shell" }, sidebar, main), toasts);

  /** @param {string} section */
  const markSection = (section) =>
    links.forEach((link, index) => (link.ariaCurrent = sections[index][0] === section ? "page" : null));
  return { main, markSection };
}
