import { href } from "../../routes.js";
import { page, tabs } from "../../ui/layout.js";

const VIEWS = [
  ["failover", "Members"],
  ["join", "Join a cluster"],
  ["taint-policies", "Taint policies"],
];

/**
 * The frame of the views about clusters.
 * @param {string} current
 * @param {import("../../ui/dom.js").Children} content
 */
export const clustersPage = (current, ...content) =>
  page(
    {
      title: "Clusters",
      lead: "Join, drain, taint or unjoin a member. You see the consequences before anything happens.",
    },
    tabs(
      "Topic",
      VIEWS.map(([view, label]) => ({ label, href: href(view), isCurrent: view === current })),
    ),
    content,
  );
