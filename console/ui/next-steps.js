// Where to go from a finding, a refusal or a problem of the fleet.

/** @import {ObjectRef} from "../api/types.js" */
import { CONTROL_PLANE } from "../api/gateway.js";
import { addressOf, appHref, href, typeOf } from "../routes.js";
import { h } from "./dom.js";
import { ID } from "./own-words.js";

/** @typedef {{code: string, message: string, object?: ObjectRef, cluster?: string, severity?: string}} Trouble */
/** @typedef {{label: string, href: string}} Step */
/** @typedef {(object: ObjectRef | undefined, member: string | undefined) => Step | undefined} StepFor */

/** @type {(label: string, action?: string) => StepFor} */
const onApp = (label, action) => (object) =>
  object && { label: `${label} ${object.name}`, href: appHref(object, action) };

/** @type {(label: string, tab?: string) => StepFor} */
const onCluster = (label, tab) => (_, cluster) =>
  cluster ? { label: `${label} ${cluster}`, href: href("failover", { cluster, tab }) } : undefined;

/** @type {(label: string, from: string) => StepFor} */
const onMigrate = (label, from) => (object, clusters) =>
  object && {
    label,
    href: href("migrate", { from, clusters, namespace: object.namespace, objects: `${typeOf(object)}/${object.name}` }),
  };

/** @type {[codes: string[], step: StepFor][]} */
const STEPS = [
  [["KUBEFED_MANAGED"], onMigrate("Take it over from KubeFed", "kubefed")],
  [["LEFT_UNMANAGED"], onMigrate("Adopt it again", "selection")],
  [
    ["LEFT_BEHIND"],
    (object) => ({
      label: "Migrate what is missing",
      href: href("migrate", { from: "selection", namespace: object?.namespace }),
    }),
  ],
  [["COPY_DELETED", "ORPHANED"], onApp("Move", "move")],
  [["ORPHAN_MAY_GO", "TEMPLATE_EXISTS"], onApp("Release", "release")],

  [["OWN_VALUE_SPREADS"], onApp("Export", "export")],
  [["OVERRIDE_FAILS", "FAILING_OVERRIDE", "OVERRIDE_UNSAFE"], onApp("Open")],
  [["NOT_SCHEDULED", "NOT_APPLIED", "NOT_CLAIMED", "UNHEALTHY", "WORK_STUCK", "SCHEDULING_SUSPENDED"], onApp("Open")],
  [["ONLY_COPY", "STRANDED", "SECOND_WRITER"], onCluster("Drain", "drain")],
  [["EVICTIONS_CONTINUE", "EVICTING"], onCluster("Rescue in")],
  [["CLUSTER_NOT_READY", "CLUSTER_UNREACHABLE", "TARGET_TAINTED", "TOLERATION_ADDED"], onCluster("Open")],
  [
    ["ANOTHERS_PAUSE", "BREACHES_PAUSE", "PAUSE_BREACHED", "PENDING_CHANGES", "STILL_PAUSED", "WAVE_HELD"],
    (object) => ({ label: "See the pauses", href: href("releases", { namespace: object?.namespace }) }),
  ],
];

/**
 * @param {Trouble} trouble
 * @returns {Step[]}
 */
export function stepsFor({ code, message, object, cluster, severity }) {
  const member = cluster && cluster !== CONTROL_PLANE ? cluster : undefined;
  const named = [...message.matchAll(new RegExp(`(job|pause|rollout|move|drain) (${ID.source})`, "g"))].map(
    ([, noun, id]) => ({
      label: `Open that ${noun}`,
      href: href(noun === "pause" ? "pause" : "job", { id }),
    }),
  );
  const own = STEPS.find(([codes]) => codes.includes(code))?.[1](object, member);
  const steps = own ? [...named, own] : named;
  if (steps.length > 0 || severity !== "blocker" || !object) return steps;
  return [{ label: `Look at ${object.name}`, href: href("object", addressOf(object, member ?? CONTROL_PLANE)) }];
}

/**
 * The steps of some troubles as buttons, each once.
 * @param {Trouble[]} troubles
 */
export function stepButtons(troubles) {
  const steps = new Map(troubles.flatMap(stepsFor).map((step) => [step.href, step.label]));
  return [...steps].map(([target, label]) => h("a", { class: "button small", href: target }, label));
}
