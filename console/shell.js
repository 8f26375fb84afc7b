// What surrounds every view: the navigation, the user and the theme.

import { signOut } from "./auth/session.js";
import { href } from "./routes.js";
import { h } from "./ui/dom.js";
import { button } from "./ui/forms.js";
import { icon } from "./ui/icons.js";
import { toasts } from "./ui/toasts.js";

const THEME_KEY = "karmada-gateway.theme";
const SECTIONS = /** @type {const} */ ([
  ["fleet", "Fleet"],
  ["resources", "Resources"],
  ["migrate", "Migrate"],
  ["releases", "Releases"],
  ["failover", "Failover"],
  ["jobs", "Jobs"],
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

/** @param {import("./api/types.js").Identity} identity */
export function createShell(identity) {
  const main = h("main");
  const links = SECTIONS.map(([view, label]) => h("a", { href: href(view) }, icon(view), label));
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
    h("nav", { "aria-label": "Main" }, links),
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
    links.forEach((link, index) => (link.ariaCurrent = SECTIONS[index][0] === section ? "page" : null));
  return { main, markSection };
}
