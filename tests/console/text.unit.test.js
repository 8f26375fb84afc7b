import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { stepPath } from "../../console/ui/chart.js";
import { formatBytes, formatCpu, formatPath, parseSpan } from "../../console/ui/format.js";
import { markLines } from "../../console/ui/line-diff.js";
import { stepsFor } from "../../console/ui/next-steps.js";
import { ownWords } from "../../console/ui/own-words.js";
import { addSample } from "../../console/views/jobs/ready-pods.js";
import { advanced } from "../../console/views/resources/columns.js";

const ID = "01920b6e-7c3a-7f10-9d2e-5b8a4c6f1e07";

test("amounts are rounded before their unit is chosen", () => {
  assert.deepEqual([999, 1040, 1500].map(formatCpu), ["999m", "1 core", "1.5 cores"]);
  assert.deepEqual([0, 1023, 2 ** 30 - 1].map(formatBytes), ["0 B", "1,023 B", "1 GiB"]);
});

test("a length of time is read in any unit, and nothing else is", () => {
  assert.deepEqual(["90s", "1h 30m", "1d", "1.5h"].map(parseSpan), [90, 5400, 86_400, 5400]);
  for (const text of ["", "5", "1w", "-1s", "soon"]) assert.equal(parseSpan(text), undefined, text);
});

test("a pointer is spelt as kubectl spells a field", () => {
  assert.equal(formatPath("/spec/containers/0/image"), "spec.containers[0].image");
  assert.equal(formatPath("/metadata/labels/a.io~1b~01"), 'metadata.labels["a.io/b~1"]');
});

test("a printed time moves on, and a count does not", () => {
  assert.deepEqual(
    ["30s", "3 (5m ago)", "3", "<none>"].map((cell) => advanced(cell, 180_000)),
    ["3m", "3 (8m ago)", "3", "<none>"],
  );
});

test("of a long value only the lines that differ are marked, and the far ones are folded", () => {
  const lines = [..."abcdefghijklmnop"];
  const shown = (mine, others) =>
    markLines(mine, others)
      .map((line) => line.skipped ?? (line.differs ? line.text.toUpperCase() : line.text))
      .join(" ");
  assert.equal(shown(lines, lines.with(7, "x")), "5 f g H i j 6");
  assert.equal(shown(lines, lines.with(1, "x").with(14, "y")), "a B c d 8 m n O p");
  assert.equal(shown([..."ab"], [..."ba"]), "a B");
  assert.equal(shown([..."ab"], []), "A B");
});

test("a message keeps its cause, and loses what only a caller of the API could do", () => {
  for (const [message, expected] of [
    ['web would be deleted in a; to do that safely, POST /v1/moves {"to":["b"]}', "web would be deleted in a"],
    ['it differs; to go ahead, add "SECRET_DIFFERS" to accept', "it differs"],
    ["it has finished; accept FINISHED_JOB to take it anyway", "it has finished"],
    ["Adopt it again with POST /v1/migrations, or delete it.", "Adopt it again, or delete it."],
    ["it writes; with stopFirst, the source stops", "it writes; with “Stop the source first”, the source stops"],
    [
      'deployments.apps "web" is forbidden: User "vic" cannot patch resource "deployments" in API group "apps" in the namespace "shop"',
      'you may not patch deployments in the namespace "shop"',
    ],
    [
      'Deployment in version "v1" cannot be handled as a Deployment: json: cannot unmarshal string into Go struct field DeploymentSpec.spec.replicas of type int32',
      "spec.replicas must be of the type int32, and not a string",
    ],
    [
      'Karmada: "" is invalid: patch: Invalid value: strict decoding error: unknown field "spec.replica"',
      'there is no field "spec.replica", so check its spelling and indentation',
    ],
    ["resources[0] needs a type", "an entry of “Only these objects” needs a type"],
    [`job ${ID} holds it, at /metadata/labels/a~1b.`, 'job 4c6f1e07 holds it, at metadata.labels["a/b"].'],
    ["apps/v1 is not served; it does not accept patches", "apps/v1 is not served; it does not accept patches"],
  ])
    assert.equal(ownWords(message), expected);
});

test("no message in the gateway's source reaches the page with a route", () => {
  const root = new URL("../../", import.meta.url);
  const files = ["server/operations/", "server/engine/", "model/src/"].flatMap((folder) =>
    readdirSync(new URL(folder, root), { recursive: true }).map((file) => folder + file),
  );
  // These tell of codes in the manual, and name an annotation.
  const sources = files.filter((file) => file.endsWith(".rs") && !/(tests|catalogue|page|variables)\.rs$/.test(file));
  const messages = sources.flatMap((file) => {
    const code = readFileSync(new URL(file, root), "utf8")
      .split("#[cfg(test)]\nmod tests {")[0]
      .replace(/\\\n */g, "");
    return code.match(/"(?:[^"\\\n]|\\.)*(?:GET|POST|DELETE) \/v1\/(?:[^"\\\n]|\\.)*"/g) ?? [];
  });
  assert.ok(messages.length > 10);
  // Some are advice alone, which is put after a cause.
  const told = messages.map((message) =>
    ownWords(`${message.startsWith('"to do') ? "cause; " : ""}${message.slice(1, -1)}`),
  );
  assert.deepEqual(
    told.filter((text) => text.includes("/v1/")),
    [],
  );
});

test("a refusal leads to the job that it names, to its remedy, or at least to its object", () => {
  const object = { apiVersion: "apps/v1", kind: "Deployment", namespace: "shop", name: "web" };
  const targets = (trouble) => stepsFor({ message: "", ...trouble }).map((step) => step.href);
  assert.deepEqual(targets({ code: "OBJECT_BUSY", message: `job ${ID} holds it` }), [`#/job?id=${ID}`]);
  assert.deepEqual(targets({ code: "ONLY_COPY", cluster: "a" }), ["#/failover?cluster=a&tab=drain"]);
  assert.match(targets({ code: "KUBEFED_MANAGED", object })[0], /^#\/migrate\?from=kubefed&namespace=shop&objects=/);
  assert.match(targets({ code: "NEW_IN_A_LATER_RELEASE", severity: "blocker", object })[0], /^#\/object\?.*name=web$/);
});

test("a chart keeps the ends of a steady run, and has a gap where nobody looked", () => {
  const samples = [];
  for (const [second, count] of [
    [0, 2],
    [2, 2],
    [4, 2],
    [10, 2],
    [20, 4],
    [90, 1],
    [100, 1],
  ])
    addSample(samples, { time: second * 1000, counts: new Map([["a", count]]) });
  assert.equal(
    stepPath(samples, ({ counts }) => counts.get("a"), 4),
    "M0 50h0H10V50H20V0M90 75h0H100V75",
  );
});
