// The one way in which the console writes: a dry run is shown, each risk is accepted by its code, and then that very
// plan is sent, by its id.

/** @import {MemberImpact, Problem} from "../api/types.js" */
/** @import {Preview} from "../api/preview.js" */
/** @import {Child} from "./dom.js" */
import { preview, previewIn } from "../api/preview.js";
import { isRefusal, problemOf } from "../api/problem.js";
import { randomText } from "../auth/random.js";
import { go, href } from "../routes.js";
import { fill, h } from "./dom.js";
import { effectList } from "./effects.js";
import { findingList } from "./findings.js";
import { button, checkbox, field, textInput } from "./forms.js";
import { row } from "./layout.js";
import { loadingState, notice, problemNotice, warningNotice } from "./notices.js";
import { toast } from "./toasts.js";

/**
 * @template Plan
 * @typedef {object} Write
 * @property {string} title
 * @property {string} action The label of the button that sends it.
 * @property {import("../api/writes.js").Send} send
 * @property {(plan: Plan, impact: MemberImpact[]) => Child} [draw] By default, the effect on each member.
 * @property {(result: Plan) => string} [outcome] What to tell the person, wherever they are by then.
 * @property {(result: any) => void} onDone Not called once they have left the view.
 * @property {AbortSignal} signal
 * @property {boolean} [usesRequestId] Whether it takes a `requestId`, which makes it safe to repeat.
 * @property {boolean} [isDangerous]
 * @property {string} [typedName] What the person must type to go ahead.
 * @property {(plan: Plan) => boolean} [isPointless] Whether there is nothing to send.
 * @property {{label: string, run: () => void}} [remedy] A way on, for when it is refused for good.
 * @property {{label: string, send: import("../api/writes.js").Send}} [variation] Another way to do it, behind a box.
 */

/**
 * @template Plan
 * @param {Write<Plan>} write
 */
export function review(write) {
  new ReviewDialog(write).open();
}

/**
 * Reviews a write that starts a job, and then goes to that job.
 * @template Plan
 * @param {Omit<Write<Plan>, "onDone">} write
 */
export function reviewJob(write) {
  review({ ...write, usesRequestId: true, onDone: ({ id }) => go("job", { id }) });
}

/** @template Plan */
class ReviewDialog {
  #write;
  /** @type {HTMLDialogElement} */
  #dialog;
  #heading;
  #confirm;
  #variation;
  #close = button("Close", () => this.#dialog.close());
  #body = h("div", { class: "dialog-body stack", tabindex: 0, role: "group", "aria-label": "Preview" });
  #hint = h("span", { class: "muted", role: "status" });
  #typed = textInput();
  /** @type {Preview | undefined} */
  #shown;
  /** @type {Set<string>} */
  #accepted = new Set();
  /** Stays the same while a send's outcome is unknown, so that repeating it cannot start a second job. */
  #requestId = randomText();
  #isInDoubt = false;
  /** @type {HTMLElement | undefined} Why the last send failed. It stays above every later preview. */
  #failure;
  #isSending = false;

  /** @param {Write<Plan>} write */
  constructor(write) {
    this.#write = write;
    this.#heading = h("h2", { tabindex: -1, autofocus: true }, write.title);
    this.#confirm = button(write.action, () => this.#send(), write.isDangerous ? "danger" : "primary");
    for (const event of ["input", "change"]) this.#body.addEventListener(event, () => this.#updateControls());
    this.#variation = write.variation && checkbox(write.variation.label, { onchange: () => this.#load() });
    this.#dialog = h(
      "dialog",
      {
        class: "review",
        "aria-label": write.title,
        oncancel: (event) => this.#isSending && event.preventDefault(),
        onclose: () => this.#dialog.remove(),
        // A next step may lead to the address that is shown already.
        onclick: ({ target }) => target.closest("a.button") && this.#dialog.close(),
      },
      h("div", { class: "dialog-head" }, this.#heading),
      this.#body,
      h("div", { class: "dialog-foot" }, this.#hint, this.#close, this.#confirm),
    );
  }

  open() {
    document.body.append(this.#dialog);
    this.#dialog.showModal();
    this.#write.signal.addEventListener("abort", () => this.#dialog.close());
    this.#load();
  }

  /** @param {import("../api/types.js").Guard} guard */
  #call(guard) {
    const { send, variation } = this.#write;
    return (variation && this.#variation?.input.checked ? variation.send : send)(guard);
  }

  async #load() {
    this.#shown = undefined;
    fill(this.#body, this.#failure, loadingState("Trying it as a dry run…"));
    this.#updateControls();
    this.#show(await preview(() => this.#call({ dryRun: true })));
  }

  /**
   * @param {Preview} shown
   * @param {Child} [lead]
   */
  #show(shown, lead) {
    const { plan, impact, problem, findings } = shown;
    const { draw = () => effectList(impact), typedName } = this.#write;
    this.#shown = shown;
    this.#accepted.clear();
    this.#typed.value = "";
    fill(
      this.#body,
      this.#failure,
      lead,
      problem && this.#refusal(problem),
      this.#variation?.element,
      findingList(findings, (code) => !problem && shown.risks.includes(code) && this.#acceptance(code)),
      plan && [
        warningNotice(
          plan.warnings?.filter((/** @type {string} */ text) =>
            findings.every(({ message }) => !text.includes(message)),
          ),
        ),
        draw(plan, impact),
      ],
      !problem && typedName && field(`Type ${typedName} to confirm`, this.#typed),
    );
    this.#body.scrollTop = 0;
    this.#updateControls();
  }

  /** @param {Problem} problem */
  #refusal(problem) {
    const { remedy } = this.#write;
    const takeRemedy = () => {
      this.#dialog.close();
      remedy?.run();
    };
    if (!problem.findings?.length) return problemNotice(problem, () => this.#load());
    return notice(
      "bad",
      "The gateway refuses this",
      h("p", {}, "Remove the cause below, or close this and ask for something else."),
      row(
        button("Try again", () => this.#load(), "small"),
        remedy && button(remedy.label, takeRemedy, "small"),
      ),
    );
  }

  /** @param {string} code */
  #acceptance(code) {
    const { input, element } = checkbox(["Accept ", h("code", {}, code)]);
    input.addEventListener("change", () => {
      if (input.checked) this.#accepted.add(code);
      else this.#accepted.delete(code);
    });
    return element;
  }

  /** What keeps the write from being sent, if anything does. */
  #obstacle() {
    const { typedName, isPointless } = this.#write;
    if (this.#isSending) return "Working…";
    if (!this.#shown || this.#shown.problem) return this.#failure ? "" : "Nothing has been changed.";
    const unaccepted = this.#shown.risks.filter((code) => !this.#accepted.has(code));
    if (isPointless?.(this.#shown.plan)) return "There is nothing to do.";
    if (unaccepted.length > 0) return `Accept ${unaccepted.join(", ")} to go ahead.`;
    if (this.#body.querySelector(":required:invalid")) return "Confirm what is asked above to go ahead.";
    if (typedName && this.#typed.value.trim() !== typedName) return `Type ${typedName} to go ahead.`;
    return undefined;
  }

  #updateControls() {
    const obstacle = this.#obstacle();
    this.#confirm.disabled = obstacle !== undefined;
    this.#close.disabled = this.#isSending;
    if (this.#variation) this.#variation.input.disabled = this.#isSending || this.#isInDoubt;
    this.#hint.textContent = obstacle ?? (this.#failure ? "" : "This is a dry run. Nothing has been changed yet.");
  }

  async #send() {
    const { title, outcome, onDone, signal, usesRequestId } = this.#write;
    this.#heading.focus();
    this.#isSending = true;
    this.#updateControls();
    try {
      const requestId = usesRequestId ? this.#requestId : undefined;
      const result = await this.#call({
        accept: [...this.#accepted].sort(),
        expectPlan: this.#shown?.planId,
        requestId,
      });
      this.#dialog.close();
      if (outcome || signal.aborted) toast(outcome?.(result) ?? `Sent: ${title}. Jobs has its result.`);
      if (!signal.aborted) onDone(result);
    } catch (error) {
      this.#isSending = false;
      await this.#showFailure(problemOf(error));
    }
  }

  /** @param {Problem} problem */
  async #showFailure(problem) {
    const { title, usesRequestId } = this.#write;
    this.#isInDoubt ||= !isRefusal(problem);
    const doubt = this.#isInDoubt ? "It may have taken effect all the same." : "";
    if (!this.#dialog.open) return toast(`Failed: ${title}. ${problem.detail} ${doubt}`);
    if (!this.#isInDoubt) this.#requestId = randomText();
    if (problem.planId) {
      const advice = h("p", {}, `Nothing was changed${this.#failure ? " this time" : ""}. Read it again.`);
      return this.#show(previewIn(problem), notice("warn", "Things have changed since the preview", advice));
    }
    this.#failure = problemNotice(problem);
    if (!this.#isInDoubt || !this.#shown) return this.#load();
    const link = h("a", { href: href("jobs") }, "Jobs");
    const advice = usesRequestId && [" If so, it is in ", link, ", and sending it again will not do it twice."];
    this.#failure.append(h("p", {}, doubt, advice));
    // A new preview would show nothing of a write that has taken effect.
    this.#show(this.#shown);
  }
}
