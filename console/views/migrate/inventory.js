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
  // The form around the list stays, so that looking again resets no choice.
  const approval = approvalChoice();
  const count = h("span", { class: "muted", role: "status" });
  const foot = h(
    "div",
    { class: "row sticky-foot", hidden: true },
    submitButton("Preview adoption"),
    count,
    approval.element,
  );
  /** @type {App[]} */
  let adoptable = [];
  const chosen = () => adoptable.filter((app) => picked.has(idOf(app)));

  /** @param {App[]} items */
  function list(items) {
    adoptable = items.filter(({ adoption }) => adoption?.path === "/v1/migrations");
    foot.hidden = adoptable.length === 0;
    queueMicrotask(showPicks);
    if (items.length === 0)
      return emptyState(
        "No app runs outside Karmada",
        h("a", { href: href("apps", { namespace }) }, "See those under it"),
      );
    const box = (/** @type {App} */ app) =>
      checkbox(h("b", {}, objectName(app.object)), { value: idOf(app), onchange: onPick }).element;
    return longList("Apps to adopt", items, (app) => entry(app, adoptable.includes(app) ? box(app) : undefined));
  }

  function showPicks() {
    const only = chosen()[0]?.object.namespace;
    for (const input of apps.element.querySelectorAll("input")) {
      input.checked = picked.has(input.value);
      input.disabled = only !== undefined && !input.value.startsWith(`${only}/`);
    }
    count.textContent = only ? `${countOf(chosen().length, "app")} of ${only}` : "Pick apps of one namespace.";
  }

  /** @param {{target: HTMLInputElement}} event */
  function onPick({ target }) {
    if (target.checked) picked.add(target.value);
    else picked.delete(target.value);
    remember({ picked: [...picked].join() });
    showPicks();
  }

  function plan() {
    const requests = chosen().flatMap(({ adoption }) => adoption?.request ?? []);
    if (requests.length === 0) throw new Error("Pick at least one app.");
    if (requests.some((request) => request.namespace !== requests[0].namespace))
      throw new Error("Pick apps of one namespace.");
    reviewMigration({ ...joinAdoptions(requests), ...approval.values() }, signal);
  }

  const apps = loader({
    read: () => listInventory({ namespace, managed: "false", pageSize: PAGE_SIZE, pageToken: query.page }, signal),
    draw: ({ items, clusters, warnings, nextPageToken }) => [
      failedClustersNotice(clusters, "The apps of these clusters are missing"),
      warningNotice(warnings),
      list(items),
      pageLinks("migrate", { ...query, picked: undefined }, nextPageToken),
    ],
    signal,
  });
  const title = `Apps outside Karmada${namespace && ` in ${namespace}`}`;
  return card({ title, aside: button("Look again", apps.refresh, "small") }, form(plan, apps.element, foot));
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
