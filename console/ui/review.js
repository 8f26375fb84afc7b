// The one way in which the console writes: a dry run is shown, each risk is accepted by its code, and then it is sent.

/** @import {Finding, Problem} from "../api/types.js" */
/** @import {Preview} from "../api/preview.js" */
/** @import {Child} from "./dom.js" */
import { preview, riskFingerprint } from "../api/preview.js";
import { isRefusal, problemOf } from "../api/problem.js";
import { randomText } from "../auth/random.js";
import { href } from "../routes.js";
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
 * @property {(result: Result) => string} [outcome] What to tell the person, wherever they are by then.
 * @property {(result: Result) => void} onDone Not called once they have left the view.
 * @property {AbortSignal} signal
 * @property {boolean} [usesRequestId] Whether `send` passes its `requestId` on, which makes it safe to repeat.
 * @property {boolean} [isDangerous]
 * @property {string} [typedName] What the person must type to go ahead.
 * @property {(plan: Plan) => unknown} essence What must still be as it was shown when the write is sent.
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
  /** Stays the same while a send's outcome is unknown, so that repeating it cannot start a second job. */
  #requestId = randomText();
  #isInDoubt = false;
  /** @type {HTMLElement | undefined} Why the last send failed. It stays above every later preview. */
  #failure;
  /** @type {"reading" | "rechecking" | "sending"} */
  #phase = "reading";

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
        oncancel: (event) => this.#phase === "sending" && event.preventDefault(),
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
    fill(this.#body, this.#failure, loadingState("Trying it as a dry run…"));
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
    this.#typed.value = "";
    fill(
      this.#body,
      this.#failure,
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
    if (this.#phase !== "reading") return "Working…";
    if (!plan) return this.#failure ? "" : "Nothing has been changed.";
    if (isPointless?.(plan)) return "There is nothing to do.";
    if (unaccepted.length > 0) return `Accept ${unaccepted.join(", ")} to go ahead.`;
    if (typedName && this.#typed.value.trim() !== typedName) return `Type ${typedName} to go ahead.`;
    return undefined;
  }

  #updateControls() {
    const obstacle = this.#obstacle();
    this.#confirm.disabled = obstacle !== undefined;
    this.#cancel.disabled = this.#phase === "sending";
    this.#hint.textContent = obstacle ?? (this.#failure ? "" : "This is a dry run. Nothing has been changed yet.");
  }

  /** @param {"reading" | "rechecking" | "sending"} phase */
  #enter(phase) {
    this.#phase = phase;
    this.#updateControls();
  }

  async #send() {
    const { title, send, outcome, onDone, signal } = this.#write;
    this.#heading.focus();
    this.#enter("rechecking");
    try {
      const changed = await this.#changedPreview();
      if (!this.#dialog.open) return toast(`Not sent: ${title}`);
      if (changed) {
        const advice = h("p", {}, `Nothing was sent${this.#failure ? " this time" : ""}. Read it again.`);
        return this.#show(changed, notice("warn", "Things have changed since the preview", advice));
      }
      this.#enter("sending");
      const result = await send([...this.#accepted], this.#requestId);
      this.#dialog.close();
      if (outcome || signal.aborted) toast(outcome?.(result) ?? `Sent: ${title}. Jobs has its result.`);
      if (!signal.aborted) onDone(result);
    } catch (error) {
      await this.#showFailure(problemOf(error));
    } finally {
      this.#enter("reading");
    }
  }

  /** A dialog may stay open for hours, so what was agreed to is checked once more. */
  async #changedPreview() {
    const { dryRun, essence } = this.#write;
    /** @param {Preview<Plan>} it */
    const fingerprint = ({ plan, findings }) => plan && JSON.stringify([essence(plan), riskFingerprint(findings)]);
    const latest = await preview(dryRun);
    return fingerprint(latest) === fingerprint(this.#shown) ? undefined : latest;
  }

  /** @param {Problem} problem */
  async #showFailure(problem) {
    const { title, dryRun, usesRequestId } = this.#write;
    this.#isInDoubt ||= !isRefusal(problem);
    const doubt = this.#isInDoubt ? "It may have taken effect all the same." : "";
    if (!this.#dialog.open) return toast(`Failed: ${title}. ${problem.detail} ${doubt}`);
    this.#failure = problemNotice({ ...problem, findings: [] });
    if (!this.#isInDoubt) {
      this.#requestId = randomText();
      this.#enter("rechecking");
      return this.#show(await preview(dryRun));
    }
    const link = h("a", { href: href("jobs") }, "Jobs");
    const advice = usesRequestId && [" If so, it is in ", link, ", and sending it again will not do it twice."];
    this.#failure.append(h("p", {}, doubt, advice));
    // A new preview would show nothing of a write that has taken effect.
    this.#show(this.#shown);
  }
}
