import assert from "node:assert/strict";
import { test } from "node:test";
import { EventParser } from "../../console/api/event-parser.js";
import { preview } from "../../console/api/preview.js";
import { ApiError } from "../../console/api/problem.js";
import { path, queryString } from "../../console/api/urls.js";
import { checkIdToken } from "../../console/auth/id-token.js";
import { href, parseHash, typeOf } from "../../console/routes.js";

/** @type {(code: string, severity?: string) => object} */
const finding = (code, severity = "risk") => ({ code, severity, cluster: "", message: "" });

/** @param {object[]} findings */
const refusal = (...findings) => new ApiError({ title: "", reason: "REFUSED", detail: "", findings });

test("events are the same wherever the stream is cut", () => {
  const stream = ': beat\n\nid: 1\ndata: {"a":1}\n\nevent: error\r\ndata:x\r\ndata:  y\r\n\r\ndata: unfinished\n';
  for (let cut = 0; cut <= stream.length; cut++) {
    const parser = new EventParser();
    assert.deepEqual(
      [...parser.push(stream.slice(0, cut)), ...parser.push(stream.slice(cut))],
      [
        { name: "", data: '{"a":1}' },
        { name: "error", data: "x\n y" },
      ],
    );
  }
});

test("a name is one path segment or one parameter, whatever it holds", () => {
  assert.equal(path`jobs/${"../a?b#c%2F"}/events`, "jobs/..%2Fa%3Fb%23c%252F/events");
  for (const name of ["", ".", ".."]) assert.throws(() => path`jobs/${name}`, /not a valid name/);
  assert.equal(
    queryString({ a: "x&dryRun=false", b: ["1", "2"], c: "", d: false, e: 0 }),
    "?a=x%26dryRun%3Dfalse&b=1&b=2&e=0",
  );
  const query = { name: "a?b=c&d#e +%\n" };
  assert.deepEqual(parseHash(href("object", query)), { view: "object", query });
});

test("a type names its version and group", () => {
  assert.equal(typeOf({ apiVersion: "v1", kind: "ConfigMap" }), "configmap");
  assert.equal(typeOf({ apiVersion: "work.karmada.io/v1alpha1", kind: "Work" }), "work.v1alpha1.work.karmada.io");
});

test("a refusal for risks alone is a preview with its plan, at the cost of one call", async () => {
  const findings = [finding("PLAN_CHANGED", "blocker"), finding("A"), finding("A"), finding("NOTE", "warning")];
  const error = new ApiError({ reason: "REFUSED", detail: "", findings, plan: { objects: [] }, planId: "p" });
  let calls = 0;
  const { plan, planId, risks, problem } = await preview(() => (calls++, Promise.reject(error)));
  assert.deepEqual([plan, planId, risks, problem, calls], [{ objects: [] }, "p", ["A"], undefined, 1]);
});

test("nothing can be sent after a blocker, a failure, or a refusal that has no plan", async () => {
  const blocked = new ApiError({ ...refusal(finding("A"), finding("B", "blocker")).problem, planId: "p" });
  for (const error of [blocked, new Error("down"), refusal(finding("A"))]) {
    assert.equal((await preview(() => Promise.reject(error))).problem.detail, error.message);
  }
});

test("an ID token must have the issuer, client and nonce of its sign-in", () => {
  const expected = { issuer: "https://id", clientId: "console", nonce: "n" };
  const token = (claims) =>
    `h.${Buffer.from(JSON.stringify({ iss: "https://id", aud: ["x", "console"], nonce: "n", name: "Zoë ???", ...claims })).toString("base64url")}.s`;
  assert.doesNotThrow(() => checkIdToken(token({}), expected));
  assert.throws(() => checkIdToken(token({ iss: "https://other" }), expected), /not from/);
  assert.throws(() => checkIdToken(token({ aud: "consoles" }), expected), /not for the client/);
  assert.throws(() => checkIdToken(token({ nonce: undefined }), expected), /another sign-in/);
  assert.throws(() => checkIdToken(undefined, expected), /no readable ID token/);
});
