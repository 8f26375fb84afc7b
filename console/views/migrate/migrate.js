// The three ways of bringing what exists under Karmada.

import { listClusters } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { page, tabs } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { noClusters } from "../inputs.js";
import { recentJobs } from "../jobs/job-table.js";
import { conversionPanel } from "./conversion.js";
import { handoverForm } from "./handover.js";
import { migrationForm } from "./migration.js";

const SOURCES = [
  ["", "From clusters"],
  ["kubefed-files", "From KubeFed files"],
  ["kubefed", "From a running KubeFed"],
];

/** @param {import("../../routes.js").Visit} visit */
export function migrateView({ query, signal }) {
  const source = SOURCES.find(([id]) => id === query.from)?.[0] ?? "";
  const formOf = source === "kubefed" ? handoverForm : migrationForm;
  const withClusters = () =>
    loader({
      read: () => listClusters(signal),
      draw: (all) => (all.length > 0 ? formOf(all, query, signal) : noClusters()),
      signal,
    }).element;
  return page(
    { title: "Migrate", lead: "Put running workloads under Karmada without restarting a pod." },
    tabs(
      "Source",
      SOURCES.map(([from, label]) => ({ label, href: href("migrate", { from }), isCurrent: from === source })),
    ),
    source === "kubefed-files" ? conversionPanel(signal) : withClusters(),
    recentJobs("Recent migrations", ["migration", "handover", "rollback"], signal),
  );
}
