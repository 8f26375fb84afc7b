// The gateway's messages send their reader to routes and to a request's fields. Here the page's controls stand for those.

import { capitalized, formatPath, shortId } from "./format.js";

const ROUTE = String.raw`(?:GET|POST|PUT|PATCH|DELETE) /v1/[\w/.{}-]*[\w}]`;
const SENDS_TO_THE_API = new RegExp(
  `${ROUTE}|\\bto accept\\b|\\baccept [A-Z_]{4,}|(POST|PATCH) the object's|--data-binary`,
);

export const ID = /[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}/g;

/** @type {[RegExp, string][]} */
const TERMS = [
  [/GET \/v1\/export/g, "Export"],
  [/PATCH the object's clusters\/\S+/g, "use “Set a value in one cluster”"],
  // Kubernetes' own words for a missing right, and for a manifest that it cannot read.
  [
    /\S+ (?:"[^"]*" )?is forbidden: User "[^"]*" cannot (\w+) resource "([^"]+)" in API group "[^"]*"/g,
    "you may not $1 $2",
  ],
  [/ at the cluster scope/g, " across all namespaces"],
  [
    /\w+ in version "\w+" cannot be handled as an? \w+: |(?:Karmada: )?"" is invalid: patch: Invalid value: (?:".*": )?/g,
    "",
  ],
  [/strict decoding error: unknown field ("[^"]+")/g, "there is no field $1, so check its spelling and indentation"],
  [
    /json: cannot unmarshal (\w+) into Go struct field \w*\.(\S+) of type (\S+)/g,
    "$2 must be of the type $3, and not a $1",
  ],
  [new RegExp(` with ${ROUTE}`, "g"), ""],
  [/(cancel it with|set) giveUp/g, "use “Give up”"],
  [/\bdeleteWorkloads(=true)?/g, "“Also delete”"],
  [/\bstopFirst\b/g, "“Stop the source first”"],
  [/\brequireApproval\b/g, "“Wait for approval”"],
  [/\bremoveTaints\b/g, "“Delete with its taints”"],
  [/\brenameClusters\b/g, "“Renamed clusters”"],
  [/\bshowSecrets\b/g, "“Include Secrets”"],
  [/\bresources\[\d+\]/g, "an entry of “Only these objects”"],
  [/\bexclude(\[\d+\]|(?= names| has))|(?<=with )exclude\b/g, "“Leave out”"],
  [/^labelSelector\b/g, "the label selector"],
];

/**
 * A message without what only a caller of the API could act on.
 * @param {string} message
 */
export function ownWords(message) {
  const [cause, ...advice] = TERMS.reduce((text, [term, words]) => text.replace(term, words), message).split("; ");
  return [cause, ...advice.filter((clause) => !SENDS_TO_THE_API.test(clause))]
    .join("; ")
    .replace(ID, shortId)
    .replace(/(?<= )\/(?:spec|metadata|data)\/[^\s,;:]*[^\s,;:.]/g, formatPath);
}

/**
 * Like `ownWords`, with a capital unless it may begin with a name.
 * @param {string} message
 */
export const ownSentence = (message) =>
  ownWords(message).replace(/^(the|an?|no|nothing|its?|your?|this|there|job|only|some)(?= )/, capitalized);
