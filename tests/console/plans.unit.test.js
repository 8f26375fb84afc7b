import assert from "node:assert/strict";
import { test } from "node:test";
import { toYaml } from "../../console/ui/yaml.js";
import { wavesOf } from "../../console/views/jobs/job-text.js";
import { joinAdoptions } from "../../console/views/migrate/adoptions.js";
import {
  containerNames,
  containerPatch,
  editable,
  withRecordHidden,
  withRecordOf,
} from "../../console/views/app/patches.js";
import { resumeOutcome } from "../../console/views/releases/pause-text.js";
import {
  joinManifests,
  placedInFiles,
  readManifestFile,
  withFiles,
} from "../../console/views/migrate/manifest-files.js";
import { resourceNames } from "../../console/views/migrate/resource-names.js";

test("YAML quotes whatever could be read as something else", () => {
  for (const text of [
    "no",
    "Y",
    "0644",
    "1e3",
    "",
    "a: b",
    "a #b",
    "a:",
    "-x",
    "~",
    " a",
    "a\n\n",
    " a\nb",

    "a\r\nb",
  ]) {
    assert.equal(toYaml(text), JSON.stringify(text));
  }
  assert.equal(toYaml("a\u2028\nb"), '"a\\u2028\\nb"');
  assert.equal(toYaml("a\u0085b"), '"a\\u0085b"');
  assert.equal(toYaml("café\n日本\n"), "|\ncafé\n日本");
  const value = { on: [{ image: "web:1", script: "a\n  b\n" }, [1, null], "c\nd"], empty: {}, map: { list: [] } };
  const lines = [
    '"on":',
    "- image: web:1",
    "  script: |",
    "    a",
    "      b",
    "- - 1",
    "  - null",
    "- |-",
    "  c",
    "  d",
    "empty: {}",
    "map:",
    "  list: []",
  ];
  assert.equal(toYaml(value), lines.join("\n"));
});

test("files are decoded by their byte order mark, and a line of their joined text leads back to its file", async () => {
  const wide = await readManifestFile(new File([Buffer.from("\ufeffa: é\n", "utf16le")], "wide.yaml"));
  const files = withFiles([wide], [wide, { name: "wide.yaml", text: "b: 1\nc: 2" }]);
  const lineOf = (text) => joinManifests(files).split("\n").indexOf(text) + 1;
  assert.equal(placedInFiles(`document 1, line ${lineOf("a: é")}: no`, files), "wide.yaml, line 1: no");
  assert.equal(placedInFiles(`document 2, line ${lineOf("c: 2")}: no`, files), "wide.yaml (2), line 2: no");
  await assert.rejects(
    readManifestFile(new File([Buffer.from([0x89, 0x50])], "logo.png")),
    /logo.png is not a text file/,
  );
});

test("typed names are split into type and name", () => {
  assert.deepEqual(resourceNames(" deploy/web, jobs "), [
    { type: "deploy", name: "web" },
    { type: "jobs", name: "" },
  ]);
});

test("a rollout that names no waves has one for each cluster", () => {
  const objects = ["b", "a", "b"].map((cluster) => ({ cluster }));
  assert.deepEqual(wavesOf({ request: { soak: "1m", requireApproval: true }, objects }), [
    { clusters: ["a"], soak: "1m", requireApproval: true },
    { clusters: ["b"], soak: "1m", requireApproval: false },
  ]);
});

test("picked apps become one migration, which names nothing twice", () => {
  const adoption = (name, clusters) => ({
    namespace: "shop",
    clusters,
    resources: [{ type: "deploy", name }],
    related: ["services"],
  });
  assert.deepEqual(joinAdoptions([adoption("web", ["a"]), adoption("api", ["a", "b"])]), {
    namespace: "shop",
    clusters: ["a", "b"],
    resources: [
      { type: "deploy", name: "web" },
      { type: "deploy", name: "api" },
    ],
    related: ["services"],
  });
});

test("a container is patched where its kind keeps it, and never in a custom resource", () => {
  const template = { spec: { containers: [{ name: "main" }] } };
  const cron = { apiVersion: "batch/v1", kind: "CronJob", spec: { jobTemplate: { spec: { template } } } };
  assert.deepEqual(containerNames(cron), ["main"]);
  assert.deepEqual(JSON.parse(containerPatch(cron, { name: "main" })), { spec: cron.spec });
  assert.deepEqual(containerNames({ apiVersion: "argoproj.io/v1alpha1", kind: "Rollout", spec: { template } }), []);
});

test("a resume claims the latest only where every member showed it", () => {
  const said = (...states) => resumeOutcome({ objects: states.map((state) => ({ state })) });
  assert.match(said("resumed"), /^Resumed\. The members have the latest/);
  assert.match(said("resumed", "unconfirmed"), /could not be confirmed/);
  assert.match(said("resumed", "paused"), /still holds/);
  assert.match(said(), /nothing was sent/);
});

test("kubectl's record is hidden from an edit, and comes back unchanged", () => {
  for (const record of ['{"image":"web:1","a":"$&"}', '{"image":"web:1"}\n']) {
    const annotations = { "kubectl.kubernetes.io/last-applied-configuration": record, other: "x" };
    const original = editable({
      metadata: { annotations, resourceVersion: "1" },
      spec: { image: "web:1" },
      status: {},
    });
    const edited = withRecordOf(withRecordHidden(original).replace("web:1", "web:2"), original);
    assert.equal(edited, toYaml({ metadata: { annotations }, spec: { image: "web:2" } }));
  }
});
