// What has been typed into an app's forms and not saved. It may hold Secret values, so it stays in memory.

/** @import {Subject} from "./app.js" */
import { storedCredentials } from "../../auth/session.js";
import { formatRef } from "../../ui/format.js";

/** @type {Map<string, any>} */
const drafts = new Map();

/** @type {(subject: Subject, form: string) => string} */
const keyOf = ({ trace }, form) => `${form} ${formatRef(trace.template)}`;

/** @param {BeforeUnloadEvent} event */
function askBeforeLosing(event) {
  // Signing out is never held up.
  if (drafts.size > 0 && storedCredentials()) event.preventDefault();
}

/** @type {(subject: Subject, form: string) => any} */
export const draftOf = (subject, form) => drafts.get(keyOf(subject, form));

/** @type {(subject: Subject, form: string, draft: unknown) => void} */
export function keepDraft(subject, form, draft) {
  drafts.set(keyOf(subject, form), draft);
  addEventListener("beforeunload", askBeforeLosing);
}

/** @type {(subject: Subject, form: string) => boolean} */
export const discardDraft = (subject, form) => drafts.delete(keyOf(subject, form));
