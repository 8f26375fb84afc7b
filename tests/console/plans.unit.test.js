import assert from "node:assert/strict";
import { test } from "node:test";
import { toYaml } from "../../console/ui/yaml.js";
import { wavesOf } from "../../console/views/jobs/job-text.js";
import { clusterDifferences } from "../../console/views/migrate/cluster-differences.js";
import { joinManifests, readManifestFile } from "../../console/views/migrate/manifest-files.js";
import { resourceNames } from "../../console/views/migrate/resource-names.js";

test("overrides are read back as differences from their template", () => {
  const object = { apiVersion: "v1", kind: "Pod", namespace: "shop", name: "web" };
  const template = {
    ...object,
    metadata: { name: "web", namespace: "shop", labels: { "a/b": "old" } },
    spec: { image: "team/web:1", args: ["x"] },
  };
  const overriders = {
    imageOverrider: ["Registry", "Repository"].map((component) => ({
      predicate: { path: "/spec/image" },
      component,
      operator: "replace",
      value: "new",
    })),
    labelsOverrider: [{ operator: "remove", value: { "a/b": "" } }],
    plaintext: [{ path: "/spec/args/-", operator: "add", value: "y" }],
  };
  const policy = {
    apiVersion: "policy.karmada.io/v1alpha1",
    kind: "OverridePolicy",
    metadata: { name: "web-pod", namespace: "shop" },
    spec: {
      resourceSelectors: [{ apiVersion: "v1", kind: "Pod", name: "web" }],
      overrideRules: [{ targetCluster: { clusterNames: ["west"] }, overriders }],
    },
  };
  const differences = [
    { path: "/spec/image (registry)", live: undefined, proposed: "new" },
    { path: "/spec/image (repository)", live: "team/web", proposed: "new" },
    { path: "/metadata/labels/a~1b", live: "old", proposed: undefined },
    { path: "/spec/args/-", live: undefined, proposed: "y" },
  ];
  assert.deepEqual(clusterDifferences([policy, template]), [{ object, clusters: ["west"], differences }]);
  assert.equal(clusterDifferences([policy])[0].differences[3].live, "(as on the control plane)");
});

test("YAML quotes whatever could be read as something else", () => {
  for (const text of ["no", "Y", "0644", "1e3", "", "a: b", "a #b", "a:", "-x", "~", " a", "a\n\n", " a\nb", "é\nb"]) {
    assert.equal(toYaml(text), JSON.stringify(text));
  }
  assert.equal(toYaml("a\u0085b"), '"a\\u0085b"');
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

test("files are decoded by their byte order mark, and joined with their first lines known", async () => {
  const wide = await readManifestFile(new File([Buffer.from("\ufeffa: é\n", "utf16le")], "wide.yaml"));
  const { text, firstLines } = joinManifests([wide, { name: "b.yaml", text: "b: 1" }]);
  assert.deepEqual(
    firstLines.map((it) => text.split("\n")[it - 1]),
    ["a: é", "b: 1"],
  );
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
