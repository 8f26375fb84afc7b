import { whoAmI } from "../api/gateway.js";
import { problemOf } from "../api/problem.js";
import { fill, h } from "../ui/dom.js";
import { button, field, form, submitButton, textInput } from "../ui/forms.js";
import { problemNotice } from "../ui/notices.js";
import { beginSignIn, listIssuers } from "./oidc.js";

/**
 * @param {string} text A token, as it was pasted.
 * @returns {Promise<import("./sign-in.js").SignedIn>}
 */
export async function checkToken(text) {
  const token = text.trim().replace(/^Bearer\s+/i, "");
  if (!/^[!-~]+$/.test(token))
    throw new Error("That is not a whole token: it is empty, or has spaces or unusual characters.");
  return { credentials: { token }, identity: await whoAmI(token) };
}

/**
 * A button for each issuer, and a field for a token.
 * @param {(signedIn: import("./sign-in.js").SignedIn) => void} onSignedIn
 */
export function signInForm(onSignedIn) {
  const failure = h("div");
  /** @param {unknown} error */
  const report = (error) => fill(failure, problemNotice(problemOf(error)));

  const issuerButtons = h("div", { class: "stack tight" });
  listIssuers().then((issuers) => {
    const buttons = issuers.map((it) =>
      button(
        `Sign in with ${it.issuer.replace(/^https?:\/\/|\/$/g, "")}`,
        () => beginSignIn(it).catch(report),
        "primary",
      ),
    );
    fill(issuerButtons, buttons, issuers.length > 0 && h("p", { class: "divider" }, "or"));
  }, report);

  const input = textInput({ type: "password", required: true, autofocus: true });
  const tokenForm = form(
    async () => {
      fill(failure);
      onSignedIn(await checkToken(input.value));
    },
    field("Token", input, [
      "From your issuer, or from ",
      h("code", {}, "karmada-gateway token"),
      ". It stays in this tab.",
    ]),
    submitButton("Sign in with token"),
  );
  return h("div", { class: "stack tight" }, failure, issuerButtons, tokenForm);
}
