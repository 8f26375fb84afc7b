// Signs in, and then shows the view that the address names.

/** @import {Visit} from "./routes.js" */
import { signIn, takeLinkToken, useLinkToken } from "./auth/sign-in.js";
import { href, noteDeparture, parseHash, remember } from "./routes.js";
import { enterHistoryEntry, trackScrolling } from "./scrolling.js";
import { applyStoredTheme, createShell } from "./shell.js";
import { fill, h, keepingFocus } from "./ui/dom.js";
import { page } from "./ui/layout.js";
import { emptyState } from "./ui/notices.js";
import { forgetExpandedTables } from "./ui/table.js";
import { toast, toasts } from "./ui/toasts.js";
import { keepAgesCurrent } from "./ui/values.js";
import { meetViewer, namespaceChanges, viewer } from "./viewer.js";
import { appView } from "./views/app/app.js";
import { appsView } from "./views/app/apps.js";
import { auditView } from "./views/audit.js";
import { failoverView } from "./views/failover/failover.js";
import { joinView } from "./views/failover/join.js";
import { taintPoliciesView } from "./views/failover/taint-policies.js";
import { fleetView } from "./views/fleet/fleet.js";
import { historyView } from "./views/jobs/history.js";
import { jobView } from "./views/jobs/job.js";
import { migrateView } from "./views/migrate/migrate.js";
import { namespaceQuestion } from "./views/namespace-question.js";
import { objectView } from "./views/object/object.js";
import { pauseView } from "./views/releases/pause.js";
import { releasesView } from "./views/releases/releases.js";
import { resourcesView } from "./views/resources/resources.js";

/**
 * A view that `isScoped` keeps to the chosen namespace.
 * @type {Map<string, {section: string, draw: (visit: Visit) => HTMLElement, isScoped?: boolean}>}
 */
const VIEWS = new Map([
  ["fleet", { section: "fleet", draw: fleetView, isScoped: true }],
  ["apps", { section: "apps", draw: appsView, isScoped: true }],
  ["app", { section: "apps", draw: appView }],
  ["resources", { section: "resources", draw: resourcesView, isScoped: true }],
  ["object", { section: "resources", draw: objectView }],
  ["migrate", { section: "migrate", draw: migrateView, isScoped: true }],
  ["releases", { section: "releases", draw: releasesView, isScoped: true }],
  ["pause", { section: "releases", draw: pauseView }],
  ["failover", { section: "failover", draw: failoverView }],
  ["join", { section: "failover", draw: joinView }],
  ["taint-policies", { section: "failover", draw: taintPoliciesView }],
  ["jobs", { section: "jobs", draw: historyView, isScoped: true }],
  ["job", { section: "jobs", draw: jobView }],
  ["audit", { section: "audit", draw: auditView }],
]);

const NOT_FOUND = {
  section: "",
  isScoped: false,
  draw: () =>
    page(
      { title: "No such page" },
      emptyState("Nothing is at this address", h("a", { href: href("fleet") }, "Go to the fleet")),
    ),
};

let visit = new AbortController();
let shownView = "";

function showView() {
  if (!parseHash(location.hash).view) history.replaceState(null, "", href("fleet"));
  const { view, query } = parseHash(location.hash);
  const { section, draw, isScoped } = VIEWS.get(view) ?? NOT_FOUND;
  const { main, markSection } = shell;
  const needsNamespace =
    isScoped && !viewer.seesAllNamespaces && !viewer.seesClusters && !(query.namespace ?? viewer.namespace);
  visit.abort();
  visit = new AbortController();
  forgetExpandedTables();
  markSection(section);
  const isReturn = enterHistoryEntry();
  const redraw = () => fill(main, needsNamespace ? namespaceQuestion() : draw({ query, signal: visit.signal }));
  if (view === shownView) {
    keepingFocus(main, redraw);
  } else {
    redraw();
    if (!isReturn) scrollTo(0, 0);
    // Tells a screen reader that the page has changed, and starts the tab order at its top.
    if (shownView) main.querySelector("h1")?.focus({ preventScroll: true });
  }
  shownView = view;
  document.title = `${main.querySelector("h1")?.textContent} · Karmada Gateway`;
}

// A link with a token may be opened in a tab that already shows the console.
addEventListener("hashchange", async (event) => {
  const token = takeLinkToken();
  if (token === undefined) return;
  event.stopImmediatePropagation();
  const problem = await useLinkToken(token);
  if (!problem) return location.reload();
  history.replaceState(null, "", event.oldURL);
  if (!toasts.isConnected) document.body.append(toasts);
  toast(`${problem.title}. ${problem.detail}`);
});
applyStoredTheme();
const identity = await signIn();
await meetViewer(identity);
const shell = createShell(identity);
addEventListener("hashchange", ({ oldURL }) => {
  noteDeparture(new URL(oldURL).hash);
  showView();
});
namespaceChanges.addEventListener("change", () => {
  if (!VIEWS.get(shownView)?.isScoped) return;
  remember({ namespace: undefined, page: undefined });
  showView();
});
trackScrolling();
showView();
keepAgesCurrent();
