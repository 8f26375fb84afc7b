// Converts dropped KubeFed files to Karmada's manifests. It writes nothing.

/** @import {Conversion} from "../../api/types.js" */
/** @import {ManifestFile} from "./manifest-files.js" */
import { convertKubefed, convertKubefedToYaml } from "../../api/gateway.js";
import { problemOf } from "../../api/problem.js";
import { href } from "../../routes.js";
import { download, fill, h } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { splitList } from "../../ui/format.js";
import { button, checkbox, field, fields, form, submitButton, textInput } from "../../ui/forms.js";
import { icon } from "../../ui/icons.js";
import { card, part, row } from "../../ui/layout.js";
import { loader } from "../../ui/loader.js";
import { notice, problemNotice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { chips, muted, objectName } from "../../ui/values.js";
import { joinManifests, readManifestFile } from "./manifest-files.js";
import { manifestList, variants } from "./plan.js";

/** @param {AbortSignal} signal */
export function conversionPanel(signal) {
  /** @type {ManifestFile[]} */
  let files = [];
  let convertedWith = "";
  const namespace = textInput({ placeholder: "default", onchange: onOptionLeft });
  const renames = textInput({ placeholder: "e.g. cluster2=member2", onchange: onOptionLeft });
  const suspended = checkbox("Suspend the policies, so that applying them changes no member yet", {
    onchange: convert,
  });
  const [fileList, result] = [h("div", { class: "row" }), h("div")];

  /** @param {File[]} added */
  async function add(added) {
    try {
      const read = await Promise.all(added.map(readManifestFile));
      // A file that is dropped again has been edited, and takes the place of its namesake.
      files = [...files.filter((old) => !read.some((it) => it.name === old.name)), ...read];
      convert();
    } catch (error) {
      fill(result, problemNotice(problemOf(error)));
    }
  }

  const typedOptions = () => `${namespace.value} ${renames.value}`;

  /** A drop may have used the text already, and drawing the result anew would swallow the click that left the field. */
  function onOptionLeft() {
    if (typedOptions() !== convertedWith) convert();
  }

  function clear() {
    files = [];
    convert();
  }

  function convert() {
    convertedWith = typedOptions();
    const { text, firstLines } = joinManifests(files);
    const names = files.map((it, index) => (files.length > 1 ? `${it.name}, from line ${firstLines[index]}` : it.name));
    fill(fileList, files.length > 0 && [chips(names), button("Clear", clear, "small")]);
    if (files.length === 0) return fill(result);
    const body = new Blob([text]);
    const options = {
      namespace: namespace.value.trim(),
      renameClusters: splitList(renames.value),
      suspended: suspended.input.checked,
    };
    const save = async () => download("karmada.yaml", await convertKubefedToYaml(body, options));
    const read = () => convertKubefed(body, options, signal);
    fill(result, loader({ read, draw: (it) => conversionCard(it, save), signal }).element);
  }

  const optionFields = fields(
    field("Namespace", namespace, "For documents that name none."),
    field("Renamed clusters", renames, "KubeFed's name, then Karmada's."),
  );
  return [card("Files to convert", dropZone(add), fileList, optionFields, suspended.element), result];
}

/** @param {(files: File[]) => void} onFiles */
function dropZone(onFiles) {
  const picker = h("input", { type: "file", multiple: true, accept: ".yaml,.yml,.json", class: "visually-hidden" });
  picker.addEventListener("change", () => {
    onFiles([...(picker.files ?? [])]);
    picker.value = "";
  });
  const zone = h(
    "label",
    { class: "drop-zone" },
    picker,
    icon("upload"),
    h("strong", {}, "Drop KubeFed files here, or choose them"),
    muted("YAML or JSON. Converting changes nothing."),
  );
  zone.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    onFiles([...(event.dataTransfer?.files ?? [])]);
  });
  return zone;
}

/**
 * @param {Conversion} conversion
 * @param {() => Promise<void>} save
 */
function conversionCard({ manifests, findings, lossy, clusters }, save) {
  const caution = h(
    "p",
    {},
    "Never apply these while KubeFed still manages their objects. ",
    h("a", { href: href("migrate", { from: "kubefed" }) }, "Hand those over"),
    " first.",
  );
  return card(
    "Conversion",
    lossy
      ? notice("warn", "Karmada would do some things differently", caution)
      : notice("good", "The result is equivalent", caution),
    findingList(findings),
    variants(manifests),
    clusters.length > 0 &&
      part(
        "Clusters to join first",
        table("Clusters to join", clusters, [
          ["Name", (it) => it.name],
          ["Endpoint", (it) => it.endpoint],
          ["Labels", (it) => chips(Object.entries(it.labels).map(([key, value]) => `${key}=${value}`))],
        ]),
      ),
    table("Converted objects", manifests, [
      ["Object", ({ apiVersion, kind, metadata }) => objectName({ apiVersion, kind, namespace: "", ...metadata })],
      ["API version", (it) => it.apiVersion],
    ]),
    manifestList(manifests),
    form(save, row(submitButton("Download karmada.yaml"))),
  );
}
