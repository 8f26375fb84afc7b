// The one way in which the console writes: a dry run is shown, each risk is accepted by its code, and then it is sent.

/** @import {Finding, Problem} from "../api/types.js" */
/** @import {Preview} from "../api/preview.js" */
/** @import {Child} from "./dom.js" */
import { preview, riskFingerprint } from "../api/preview.js";
import { problemOf } from "../api/problem.js";
import { randomText } from "../auth/random.js";
import { fill, h } from "./dom.js";
import { findingList } from "./findings.js";
import { button, checkbox, field, textInput } from "./forms.js";
import { disclosure } from "./layout.js";
import { loadingState, notice, problemNotice } from "./notices.js";
import { toast } from "./toasts.js";

/**
 * @template Plan, Result
 * @typedef {object} Write
 * @property {string} title
 * @property {string} action The label of the button that sends it.
 * @property {(accept: string[]) => Promise<Plan>} dryRun
 * @property {(plan: Plan) => Child} draw
 * @property {(accept: string[], requestId: string) => Promise<Result>} send
 * @property {(result: Result) => void} onDone
 * @property {AbortSignal} signal
 * @property {boolean} [usesRequestId] Whether `send` passes its `requestId` on, which makes it safe to repeat.
 * @property {boolean} [isDangerous]
 * @property {string} [typedName] What the person must type to go ahead.
 * @property {(plan: Plan) => unknown} [essence] What must still be as it was shown when the write is sent.
 * @property {(plan: Plan) => boolean} [isPointless] Whether there is nothing to send.
 */

/**
 * @template {{findings?: Finding[]}} Plan
 * @template Result
 * @param {Write<Plan, Result>} write
 */
export function review(write) {
  new ReviewDialog(write).open();
}

/**
 * @template {{findings?: Finding[]}} Plan
 * @template Result
 */
class ReviewDialog {
  #write;
  /** @type {HTMLDialogElement} */
  #dialog;
  #heading;
  #confirm;
  #cancel = button("Cancel", () => this.#dialog.close());
  #body = h("div", { class: "dialog-body stack", tabindex: 0, role: "group", "aria-label": "Preview" });
  #hint = h("span", { class: "muted", role: "status" });
  #typed = textInput();
  /** @type {Preview<Plan>} */
  #shown = { findings: [], risks: [] };
  /** @type {Set<string>} */
  #accepted = new Set();
  /** Stays the same while a failed send is repeated, so that a lost answer cannot start a second job. */
  #requestId = "";
  #wasSent = false;
  #isSending = false;

  /** @param {Write<Plan, Result>} write */
  constructor(write) {
    this.#write = write;
    this.#heading = h("h2", { tabindex: -1, autofocus: true }, write.title);
    this.#confirm = button(write.action, () => this.#send(), write.isDangerous ? "danger" : "primary");
    this.#typed.addEventListener("input", () => this.#updateControls());
    this.#dialog = h(
      "dialog",
      {
        class: "review",
        "aria-label": write.title,
        oncancel: (event) => this.#isSending && event.preventDefault(),
        onclose: () => this.#dialog.remove(),
      },
      h("div", { class: "dialog-head" }, this.#heading),
      this.#body,
      h("div", { class: "dialog-foot" }, this.#hint, this.#cancel, this.#confirm),
    );
  }

  open() {
    document.body.append(this.#dialog);
    this.#dialog.showModal();
    this.#write.signal.addEventListener("abort", () => this.#dialog.close());
    this.#load();
  }

  async #load() {
    this.#shown = { findings: [], risks: [] };
    fill(this.#body, loadingState("Trying it as a dry run…"));
    this.#updateControls();
    this.#show(await preview(this.#write.dryRun));
  }

  /**
   * @param {Preview<Plan>} shown
   * @param {Child} [lead]
   */
  #show(shown, lead) {
    const { plan, problem, findings } = shown;
    const { draw, typedName } = this.#write;
    this.#shown = shown;
    this.#accepted.clear();
    this.#requestId = randomText();
    this.#wasSent = false;
    fill(
      this.#body,
      lead,
      problem && this.#refusal(problem),
      findingList(findings, plan && ((code) => this.#acceptance(code))),
      plan && draw(plan),
      plan && typedName && field(`Type ${typedName} to confirm`, this.#typed),
    );
    this.#body.scrollTop = 0;
    this.#updateControls();
  }

  /** @param {Problem} problem */
  #refusal(problem) {
    // A refusal's detail mostly repeats its findings, which follow.
    if (problem.reason === "REFUSED" && problem.findings?.length) {
      return notice(
        "bad",
        "The gateway refuses this",
        h("p", {}, "Remove the cause below, and then try again."),
        disclosure("Its whole answer", problem.detail),
      );
    }
    return problemNotice({ ...problem, findings: [] }, () => this.#load());
  }

  /** @param {string} code */
  #acceptance(code) {
    const { input, element } = checkbox(["Accept ", h("code", {}, code)]);
    input.addEventListener("change", () => {
      if (input.checked) this.#accepted.add(code);
      else this.#accepted.delete(code);
      this.#updateControls();
    });
    return element;
  }

  /** What keeps the write from being sent, if anything does. */
  #obstacle() {
    const { plan, risks } = this.#shown;
    const { typedName, isPointless } = this.#write;
    const unaccepted = risks.filter((code) => !this.#accepted.has(code));
    if (this.#isSending) return "Working…";
    if (!plan) return "Nothing has been changed.";
    if (isPointless?.(plan)) return "There is nothing to do.";
    if (unaccepted.length > 0) return `Accept ${unaccepted.join(", ")} to go ahead.`;
    if (typedName && this.#typed.value.trim() !== typedName) return `Type ${typedName} to go ahead.`;
    return undefined;
  }

  #updateControls() {
    const obstacle = this.#obstacle();
    this.#confirm.disabled = obstacle !== undefined;
    this.#cancel.disabled = this.#isSending;
    this.#hint.textContent = obstacle ?? (this.#wasSent ? "" : "This is a dry run. Nothing has been changed yet.");
  }

  async #send() {
    this.#isSending = true;
    this.#heading.focus();
    this.#updateControls();
    try {
      const changed = this.#wasSent ? undefined : await this.#changedPreview();
      if (changed)
        return this.#show(
          changed,
          notice("warn", "Things have changed since the preview", h("p", {}, "Nothing was sent. Read it again.")),
        );
      if (!this.#dialog.open) return;
      this.#wasSent = true;
      const result = await this.#write.send([...this.#accepted], this.#requestId);
      this.#dialog.close();
      if (this.#write.signal.aborted) toast(`Sent: ${this.#write.title}`);
      else this.#write.onDone(result);
    } catch (error) {
      await this.#showFailure(problemOf(error));
    } finally {
      this.#isSending = false;
      this.#updateControls();
    }
  }

  /** A dialog may stay open for hours, so what was agreed to is checked once more. */
  async #changedPreview() {
    const { dryRun, essence } = this.#write;
    if (!essence && this.#shown.risks.length === 0) return undefined;
    /** @param {Preview<Plan>} it */
    const fingerprint = ({ plan, findings }) => plan && JSON.stringify([essence?.(plan), riskFingerprint(findings)]);
    const latest = await preview(dryRun);
    return fingerprint(latest) === fingerprint(this.#shown) ? undefined : latest;
  }

  /** @param {Problem} problem */
  async #showFailure(problem) {
    if (!this.#dialog.open) return toast(`Failed: ${this.#write.title}. ${problem.detail}`);
    const failure = problemNotice({ ...problem, findings: [] });
    const isAnswerLost = problem.reason === "NO_CONNECTION" || problem.reason === "";
    if (isAnswerLost) failure.append(h("p", {}, "It may have taken effect all the same."));
    if (!isAnswerLost || !this.#write.usesRequestId) return this.#show(await preview(this.#write.dryRun), failure);
    failure.append(h("p", {}, "Sending it again from here will not do it twice."));
    this.#body.querySelector(":scope > [role=alert]")?.remove();
    this.#body.prepend(failure);
    this.#body.scrollTop = 0;
  }
}
