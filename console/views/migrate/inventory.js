// The apps that run in the members outside Karmada, to pick from and adopt.

/** @import {App} from "../../api/types.js" */
import { listInventory } from "../../api/gateway.js";
import { href, remember, typeOf } from "../../routes.js";
import { variantList } from "../../ui/differences.js";
import { h } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { countOf, formatRef, splitList } from "../../ui/format.js";
import { button, checkbox, form, submitButton } from "../../ui/forms.js";
import { card, disclosure, pageLinks, row } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, failedClustersNotice, warningNotice } from "../../ui/notices.js";
import { longList } from "../../ui/table.js";
import { badge, chips, muted, objectName } from "../../ui/values.js";
import { joinAdoptions } from "./adoptions.js";
import { approvalChoice, reviewMigration } from "./migration.js";

const PAGE_SIZE = 100;

/** @param {App} app */
const idOf = ({ object }) => `${object.namespace}/${object.kind}/${object.name}`;

/**
 * @param {string} namespace
 * @param {import("../../routes.js").Visit} visit
 */
export function inventoryCard(namespace, { query, signal }) {
  const picked = new Set(splitList(query.picked));
  const apps = loader({
    read: () => listInventory({ namespace, managed: "false", pageSize: PAGE_SIZE, pageToken: query.page }, signal),
    draw: ({ items, clusters, warnings, nextPageToken }) => [
      failedClustersNotice(clusters, "The apps of these clusters are missing"),
      warningNotice(warnings),
      items.length > 0
        ? picker(items, picked, signal)
        : emptyState(
            "No app runs outside Karmada",
            h("a", { href: href("apps", { namespace }) }, "See those under it"),
          ),
      pageLinks("migrate", { ...query, picked: undefined }, nextPageToken),
    ],
    signal,
  });
  const title = `Apps outside Karmada${namespace && ` in ${namespace}`}`;
  return card({ title, aside: button("Look again", apps.refresh, "small") }, apps.element);
}

/**
 * @param {App[]} apps
 * @param {Set<string>} picked
 * @param {AbortSignal} signal
 */
function picker(apps, picked, signal) {
  const boxes = new Map(
    apps
      .filter(({ adoption }) => adoption?.path === "/v1/migrations")
      .map((app) => [
        app,
        checkbox(h("b", {}, objectName(app.object)), { checked: picked.has(idOf(app)), onchange: onPick }),
      ]),
  );
  const chosen = () => [...boxes].filter(([, { input }]) => input.checked).map(([app]) => app);
  const count = h("span", { class: "muted", role: "status" });
  const approval = approvalChoice();

  function showPicks() {
    const namespace = chosen()[0]?.object.namespace;
    for (const [{ object }, { input }] of boxes)
      input.disabled = namespace !== undefined && object.namespace !== namespace;
    count.textContent = namespace
      ? `${countOf(chosen().length, "app")} of ${namespace}`
      : "Pick apps of one namespace.";
  }

  function onPick() {
    picked.clear();
    chosen().forEach((app) => picked.add(idOf(app)));
    remember({ picked: [...picked].join() });
    showPicks();
  }

  function plan() {
    const requests = chosen().flatMap(({ adoption }) => adoption?.request ?? []);
    if (requests.length === 0) throw new Error("Pick at least one app.");
    reviewMigration({ ...joinAdoptions(requests), ...approval.values() }, signal);
  }

  showPicks();
  return form(
    plan,
    longList("Apps to adopt", apps, (app) => entry(app, boxes.get(app)?.element)),
    h("div", { class: "row sticky-foot" }, submitButton("Preview adoption"), count, approval.element),
  );
}

/**
 * @param {App} app
 * @param {HTMLElement} [box] Absent if a migration cannot take it.
 */
function entry(
  { object, companions, unmanagedIn, clusters, alike, variants, notCompared, owners, findings, adoption },
  box,
) {
  const handover = href("migrate", {
    from: "kubefed",
    namespace: object.namespace,
    objects: `${typeOf(object)}/${object.name}`,
  });
  const managedIn = clusters.filter((cluster) => !unmanagedIn.includes(cluster));
  const isBlocked = findings.some(({ severity }) => severity === "blocker");
  return [
    row(
      box ?? h("b", {}, objectName(object)),
      chips(unmanagedIn),
      clusters.length > 1 && (alike ? badge("Alike", "good") : badge("Copies differ", "info")),
      managedIn.length > 0 && badge(`Managed in ${managedIn.join(", ")}`),
      owners.map(({ tool, name }) => badge(`${tool} ${name}`.trim(), "warn")),
      !box && adoption && h("a", { class: "button small", href: handover }, "Take it over from KubeFed"),
    ),
    h(
      "div",
      { class: "stack tight indented" },
      companions.length > 0 && muted(`With ${companions.map(({ kind, name }) => `${kind} ${name}`).join(", ")}`),
      notCompared.length > 0 && muted(`Not compared: ${notCompared.map(formatRef).join(", ")}`),
      variants.length > 0 && disclosure(`How the copies of ${object.name} differ`, variantList(variants)),
      findings.length > 0 &&
        disclosure(
          isBlocked
            ? `What stands in the way of ${object.name}`
            : `${countOf(findings.length, "finding")} about ${object.name}`,
          findingList(findings),
        ),
    ),
  ];
}
