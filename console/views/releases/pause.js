// One pause: what it holds back, and the two ways of lifting it.

/** @import {Pause} from "../../api/types.js" */
import { listPauses, listPendingChanges } from "../../api/gateway.js";
import { href } from "../../routes.js";
import { fill, h } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { card, facts, page } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { emptyState, failedClustersNotice, notice } from "../../ui/notices.js";
import { ownWords } from "../../ui/own-words.js";
import { appLink, badge, relativeTime } from "../../ui/values.js";
import { namespaceIn, viewer } from "../../viewer.js";
import { heldClusters, pauseTarget } from "./pause-text.js";
import { pendingChanges } from "./pending.js";
import { resumeForm } from "./resume-form.js";
import { rolloutForm } from "./rollout-form.js";

/** @param {import("../../routes.js").Visit} visit */
export function pauseView({ query, signal }) {
  const id = query.id ?? "";
  // Whoever may see all that it holds must, before lifting it.
  const namespace = viewer.seesAllNamespaces ? "" : namespaceIn(query);
  const history = h("a", { href: href("job", { id }) }, "See its job");
  // The forms are outside what refreshes, and are drawn anew only when other clusters are held.
  const forms = h("div", { class: "columns" });
  let offered = "";

  async function read() {
    const pause = (await listPauses(namespace, signal)).find((it) => !it.external && it.id === id);
    return pause && { pause, pending: await listPendingChanges({ pauseId: id, namespace }, signal) };
  }

  /** @param {Awaited<ReturnType<typeof read>>} state */
  function draw(state) {
    if (!state) {
      fill(forms);
      return h("div", { class: "card" }, emptyState("This pause is not in force", history));
    }
    const { pause, pending } = state;
    const clusters = [...new Set(pending.items.map((it) => it.cluster))].sort();
    if (offered !== JSON.stringify(clusters)) {
      offered = JSON.stringify(clusters);
      fill(
        forms,
        resumeForm(pause, clusters, details.refresh, signal),
        clusters.length > 0 && rolloutForm(pause, clusters, signal),
      );
    }
    return [
      summary(pause),
      card(
        "Pending",
        failedClustersNotice(pending.clusters, "These clusters could not be compared"),
        pendingChanges(pending.items),
      ),
    ];
  }

  const details = loader({ read, draw, signal, everyMs: 5000 });
  return page(
    { title: "Pause", lead: h("code", {}, id), back: { label: "Releases", href: href("releases") } },
    details.element,
    forms,
  );
}

/** @param {Pause} pause */
function summary(pause) {
  return card(
    {
      title: pauseTarget(pause),
      aside: pause.breaches.length > 0 ? badge("Breached", "bad") : badge("Paused", "warn"),
    },
    pause.overdue &&
      notice("warn", "Its time is up, and it still stands", h("p", {}, ownWords(pause.overdueReason ?? ""))),
    facts([
      ["App", pause.target && !pause.target.kind.endsWith("PropagationPolicy") && appLink(pause.target)],
      ["Held in", heldClusters(pause)],
      ["By", pause.owner],
      ["Since", relativeTime(pause.createdAt)],
      ["Resumes by itself", pause.expiresAt && relativeTime(pause.expiresAt)],
      ["Reason", pause.reason || undefined],
    ]),
    findingList(pause.breaches),
  );
}
