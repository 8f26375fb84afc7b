// Converts dropped KubeFed files to Karmada's manifests. It writes nothing.

/** @import {Conversion, Finding} from "../../api/types.js" */
/** @import {ManifestFile} from "./manifest-files.js" */
import { convertKubefed, convertKubefedToYaml } from "../../api/gateway.js";
import { ApiError, problemOf } from "../../api/problem.js";
import { href } from "../../routes.js";
import { download, fill, h } from "../../ui/dom.js";
import { findingList } from "../../ui/findings.js";
import { splitList } from "../../ui/format.js";
import { button, checkbox, field, fields, form, keptInAddress, submitButton, textInput } from "../../ui/forms.js";
import { icon } from "../../ui/icons.js";
import { card, part, row } from "../../ui/layout.js";
import { loader, optional } from "../../ui/loader.js";
import { notice, warningNotice } from "../../ui/notices.js";
import { table } from "../../ui/table.js";
import { labelChips, muted, objectName } from "../../ui/values.js";
import { joinManifests, placedInFiles, readManifestFile, withFiles } from "./manifest-files.js";
import { keptValues, manifestList } from "./plan.js";

/** They outlast the view, so that Back finds them again. @type {ManifestFile[]} */
let files = [];

/** @param {import("../../routes.js").Visit} visit */
export function conversionPanel({ query, signal }) {
  const namespace = textInput({ name: "in", placeholder: "default" });
  const renames = textInput({ name: "renames", placeholder: "e.g. cluster2=member2" });
  const suspended = checkbox("Suspend the policies, so that applying them changes no member yet", {
    name: "suspended",
  });
  const [fileList, unreadable, result] = [h("ul", { class: "row", "aria-label": "Files" }), h("div"), h("div")];
  // It stands apart from the result, whose redrawing would swallow the click that leaves a field.
  const saveButton = submitButton("Download karmada.yaml");
  const options = () => ({
    namespace: namespace.value.trim(),
    renameClusters: splitList(renames.value),
    suspended: suspended.input.checked,
  });

  /** @param {File[]} added */
  async function add(added) {
    const read = await Promise.all(added.map((file) => optional(readManifestFile(file))));
    fill(unreadable, warningNotice(read.flatMap(({ problem }) => problem?.detail ?? [])));
    show(
      withFiles(
        files,
        read.flatMap(({ answer }) => answer ?? []),
      ),
    );
  }

  /** @param {ManifestFile[]} latest */
  function show(latest) {
    files = latest;
    const remove = (/** @type {ManifestFile} */ file) => show(files.filter((other) => other !== file));
    fill(
      fileList,
      files.map((file) =>
        h(
          "li",
          { class: "chip file" },
          file.name,
          button("×", () => remove(file), "quiet", `Remove ${file.name}`),
        ),
      ),
    );
    saveButton.hidden = files.length === 0;
    const read = () => inFiles(latest, (body) => convertKubefed(body, options(), signal));
    fill(
      result,
      files.length > 0 && loader({ read, draw: (conversion) => conversionCard(conversion, latest), signal }).element,
    );
  }

  const save = async () =>
    download("karmada.yaml", await inFiles(files, (body) => convertKubefedToYaml(body, options())));
  const optionForm = form(
    save,
    fields(
      field("Namespace", namespace, "For documents that name none."),
      field("Renamed clusters", renames, "KubeFed's name, then Karmada's."),
    ),
    suspended.element,
    row(saveButton),
  );
  keptInAddress(optionForm, query).addEventListener("change", () => show(files));
  show(files);
  return [card("Files to convert", dropZone(add), unreadable, fileList, optionForm), result];
}

/** @type {(findings: Finding[] | undefined, sent: ManifestFile[]) => Finding[]} */
const placed = (findings = [], sent) =>
  findings.map((finding) => ({ ...finding, message: placedInFiles(finding.message, sent) }));

/**
 * Sends files as one text, and has a failure name the file.
 * @template T
 * @param {ManifestFile[]} sent
 * @param {(body: Blob) => Promise<T>} convert
 */
async function inFiles(sent, convert) {
  try {
    return await convert(new Blob([joinManifests(sent)]));
  } catch (error) {
    const problem = problemOf(error);
    throw new ApiError({
      ...problem,
      detail: placedInFiles(problem.detail, sent),
      findings: placed(problem.findings, sent),
    });
  }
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
 * @param {ManifestFile[]} sent
 */
function conversionCard({ manifests, findings, lossy, clusters, variants }, sent) {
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
    findingList(placed(findings, sent)),
    keptValues(variants),
    clusters.length > 0 &&
      part(
        "Clusters to join first",
        table("Clusters to join", clusters, [
          ["Name", (it) => it.name],
          ["Endpoint", (it) => it.endpoint],
          ["Labels", (it) => labelChips(it.labels)],
        ]),
      ),
    table("Converted objects", manifests, [
      ["Object", ({ apiVersion, kind, metadata }) => objectName({ apiVersion, kind, namespace: "", ...metadata })],
      ["API version", (it) => it.apiVersion],
    ]),
    manifestList(manifests),
  );
}
