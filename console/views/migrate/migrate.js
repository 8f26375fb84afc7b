// The ways of bringing what exists under Karmada.

import { href } from "../../routes.js";
import { page, tabs } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { namespaceIn } from "../../viewer.js";
import { listMembers, noClusters } from "../inputs.js";
import { recentJobs } from "../jobs/job-table.js";
import { conversionPanel } from "./conversion.js";
import { handoverForm } from "./handover.js";
import { inventoryCard } from "./inventory.js";
import { migrationForm } from "./migration.js";

const SOURCES = [
  ["", "Pick apps"],
  ["selection", "By name or label"],
  ["kubefed-files", "From KubeFed files"],
  ["kubefed", "From a running KubeFed"],
];

/** @param {import("../../routes.js").Visit} visit */
export function migrateView(visit) {
  const { query, signal } = visit;
  const namespace = namespaceIn(query);
  const source = SOURCES.find(([id]) => id === query.from)?.[0] ?? "";

  function content() {
    if (source === "") return inventoryCard(namespace, visit);
    if (source === "kubefed-files") return conversionPanel(visit);
    const formOf = source === "kubefed" ? handoverForm : migrationForm;
    return loader({
      read: () => listMembers(namespace, signal),
      draw: (members) =>
        members.length > 0 ? formOf(members, { query: { ...query, namespace }, signal }) : noClusters(),
      signal,
    }).element;
  }

  return page(
    { title: "Migrate", lead: "Put running workloads under Karmada without restarting a pod." },
    tabs(
      "Source",
      SOURCES.map(([from, label]) => ({
        label,
        href: href("migrate", { from, namespace: query.namespace }),
        isCurrent: from === source,
      })),
    ),
    content(),
    recentJobs("Recent migrations", ["migration", "handover", "rollback"], namespace, signal),
  );
}
