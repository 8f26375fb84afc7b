// The first screen of someone whose rights are in namespaces. Kubernetes cannot tell which those are.

import { mayList } from "../api/gateway.js";
import { parseHash, href } from "../routes.js";
import { h } from "../ui/dom.js";
import { field, fields, form, submitButton, textInput } from "../ui/forms.js";
import { card, page, row } from "../ui/layout.js";
import { ALL_NAMESPACES, chooseNamespace } from "../viewer.js";

export function namespaceQuestion() {
  const input = textInput({ required: true, placeholder: "e.g. shop" });
  async function choose() {
    const namespace = input.value.trim();
    if (!(await mayList("apps", "deployments", namespace)))
      throw new Error(`You may not list Deployments in ${namespace}. Check its spelling, or ask for a role there.`);
    chooseNamespace(namespace);
  }
  const { view, query } = parseHash(location.hash);
  const without = h("a", { href: href(view, { ...query, namespace: ALL_NAMESPACES }) }, "Go on without one");
  return page(
    { title: "Welcome", lead: "Your rights do not cover the whole fleet, so the console keeps to one namespace." },
    card(
      "Which namespace is yours?",
      form(
        choose,
        fields(field("Namespace", input, "This browser remembers it. “Working in” changes it.")),
        row(submitButton("Open"), without),
      ),
    ),
  );
}
