// What waits for the user's approval, shown on every page.

/** @import {Job} from "../../api/types.js" */
import { listJobs } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { h, refill } from "../../ui/dom.js";
import { countOf } from "../../ui/format.js";
import { optional } from "../../ui/loader.js";
import { ALL_NAMESPACES, namespaceChanges, viewer } from "../../viewer.js";

const EVERY_MS = 10_000;

/** Tells that a job on this page has changed its state. */
export const jobChanges = new EventTarget();

/** @param {Job} job */
export const needsSomeoneElse = ({ requiresOtherApprover, retriedBy, caller }) =>
  Boolean(requiresOtherApprover) && (retriedBy ?? caller) === viewer.user;

/** It polls, since a stream in every tab would use up the browser's connections. */
export function awaitingApproval() {
  const element = h("div", { class: "awaiting", "aria-live": "polite" });

  async function refresh() {
    if (document.hidden) return;
    // A team's jobs are listed by their namespace. Without one, the list has the user's own, or everyone's.
    const namespaces = new Set(["", viewer.seesAllNamespaces ? "" : viewer.namespace]);
    const reading = Promise.all([...namespaces].map((namespace) => listJobs({ state: "waiting", namespace })));
    const { answer } = await optional(reading);
    if (!answer) return;
    const mine = answer.flatMap(({ items }) => items).filter((job) => !needsSomeoneElse(job));
    const ids = [...new Set(mine.map(({ id }) => id))];
    const list = href("jobs", { state: "waiting", namespace: viewer.seesAllNamespaces && ALL_NAMESPACES });
    const target = ids.length === 1 ? href("job", { id: ids[0] }) : list;
    refill(
      element,
      ids.length > 0 && h("a", { class: "notice warn", href: target }, `${countOf(ids.length, "job")} to approve`),
    );
  }

  setInterval(refresh, EVERY_MS);
  for (const changes of [jobChanges, namespaceChanges]) changes.addEventListener("change", refresh);
  document.addEventListener("visibilitychange", refresh);
  refresh();
  return element;
}
