// Signs in, and then shows the view that the address names.

/** @import {Visit} from "./routes.js" */
import { signIn, takeLinkToken } from "./auth/sign-in.js";
import { href, noteDeparture, parseHash } from "./routes.js";
import { applyStoredTheme, createShell } from "./shell.js";
import { fill, h, keepingFocus } from "./ui/dom.js";
import { page } from "./ui/layout.js";
import { emptyState } from "./ui/notices.js";
import { forgetExpandedTables } from "./ui/table.js";
import { keepAgesCurrent } from "./ui/values.js";
import { failoverView } from "./views/failover/failover.js";
import { fleetView } from "./views/fleet/fleet.js";
import { historyView } from "./views/jobs/history.js";
import { jobView } from "./views/jobs/job.js";
import { migrateView } from "./views/migrate/migrate.js";
import { objectView } from "./views/object/object.js";
import { pauseView } from "./views/releases/pause.js";
import { releasesView } from "./views/releases/releases.js";
import { resourcesView } from "./views/resources/resources.js";

/** @type {Map<string, {section: string, draw: (visit: Visit) => HTMLElement}>} */
const VIEWS = new Map([
  ["fleet", { section: "fleet", draw: fleetView }],
  ["resources", { section: "resources", draw: resourcesView }],
  ["object", { section: "resources", draw: objectView }],
  ["migrate", { section: "migrate", draw: migrateView }],
  ["releases", { section: "releases", draw: releasesView }],
  ["pause", { section: "releases", draw: pauseView }],
  ["failover", { section: "failover", draw: failoverView }],
  ["jobs", { section: "jobs", draw: historyView }],
  ["job", { section: "jobs", draw: jobView }],
]);

const NOT_FOUND = {
  section: "",
  draw: () =>
    page(
      { title: "No such page" },
      emptyState("Nothing is at this address", h("a", { href: href("fleet") }, "Go to the fleet")),
    ),
};

let visit = new AbortController();
let shownView = "";

/** @param {ReturnType<typeof createShell>} shell */
function showView({ main, markSection }) {
  if (!parseHash(location.hash).view) history.replaceState(null, "", href("fleet"));
  const { view, query } = parseHash(location.hash);
  const { section, draw } = VIEWS.get(view) ?? NOT_FOUND;
  visit.abort();
  visit = new AbortController();
  forgetExpandedTables();
  markSection(section);
  const redraw = () => fill(main, draw({ query, signal: visit.signal }));
  if (view === shownView) {
    keepingFocus(main, redraw);
  } else {
    redraw();
    scrollTo(0, 0);
    // Tells a screen reader that the page has changed, and starts the tab order at its top.
    if (shownView) main.querySelector("h1")?.focus();
  }
  shownView = view;
  document.title = `${main.querySelector("h1")?.textContent} · Karmada Gateway`;
}

// A link with a token may be opened in a tab that already shows the console.
addEventListener("hashchange", (event) => {
  if (!takeLinkToken()) return;
  event.stopImmediatePropagation();
  location.reload();
});
applyStoredTheme();
const shell = createShell(await signIn());
addEventListener("hashchange", ({ oldURL }) => {
  noteDeparture(new URL(oldURL).hash);
  showView(shell);
});
showView(shell);
keepAgesCurrent();
