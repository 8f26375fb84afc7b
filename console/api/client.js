// Sends requests with the session's token, and turns every failure into an ApiError.

import { currentToken, renewToken } from "../auth/session.js";
import { ApiError, noConnection } from "./problem.js";
import { queryString } from "./urls.js";

/**
 * @typedef {object} Options
 * @property {import("./urls.js").Query} [query]
 * @property {object | Blob} [body] A Blob is sent as YAML, and anything else as JSON.
 * @property {string} [accept]
 * @property {AbortSignal} [signal]
 * @property {number} [headersWithinMs] For a stream, whose body has no end to wait for.
 * @property {string} [token] A token to try, in place of the session's.
 */

// Relative, because the gateway may be served under a path prefix.
const API = new URL("../../v1/", import.meta.url);

/** A connection that hangs must not leave old figures looking current. Streams watch their own silence. */
const READ_PATIENCE_MS = 60_000;

/**
 * A request that is refused for its token waits for a new one, so the view that made it loses nothing.
 * @param {string} method
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<Response>}
 */
export async function send(method, route, options = {}) {
  for (;;) {
    const token = options.token ?? currentToken();
    // The user has signed out, and the page is about to go.
    if (!token) return new Promise(() => {});
    const response = await sendOnce(method, route, token, options);
    if (response.ok) return response;
    const error = await errorIn(response);
    if (response.status !== 401 || options.token !== undefined) throw error;
    await renewToken(token, error.problem);
  }
}

/**
 * @param {string} method
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<any>}
 */
export async function call(method, route, options) {
  const response = await send(method, route, options);
  try {
    return await response.json();
  } catch {
    options?.signal?.throwIfAborted();
    throw noConnection("The gateway's answer was cut short.");
  }
}

/**
 * Every page of a list, with its items, warnings and clusters' statuses joined.
 * @param {string} route
 * @param {import("./urls.js").Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<{items: any[], warnings: string[], clusters: import("./types.js").ClusterStatus[]}>}
 */
export async function listAll(route, query, signal) {
  const pages = [];
  let pageToken = "";
  do {
    const page = await call("GET", route, { query: { ...query, pageToken }, signal });
    pages.push(page);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return {
    items: pages.flatMap((page) => page.items),
    warnings: [...new Set(pages.flatMap((page) => page.warnings ?? []))],
    clusters: pages.flatMap((page) => page.clusters ?? []),
  };
}

/**
 * @param {string} method
 * @param {string} route
 * @param {string} token
 * @param {Options} options
 */
async function sendOnce(
  method,
  route,
  token,
  { query = {}, body, accept = "application/json", signal, headersWithinMs },
) {
  const headers = new Headers({ Accept: accept, Authorization: `Bearer ${token}` });
  if (body) headers.set("Content-Type", body instanceof Blob ? "application/yaml" : "application/json");
  const payload = body instanceof Blob ? body : JSON.stringify(body);
  const limits = method === "GET" && accept === "application/json" ? [AbortSignal.timeout(READ_PATIENCE_MS)] : [];
  const unanswered = new AbortController();
  const timer = headersWithinMs && setTimeout(() => unanswered.abort(), headersWithinMs);
  try {
    return await fetch(new URL(route + queryString(query), API), {
      method,
      headers,
      body: payload,
      signal: AbortSignal.any([unanswered.signal, ...limits, ...(signal ? [signal] : [])]),
      cache: "no-store",
    });
  } catch {
    signal?.throwIfAborted();
    throw noConnection("The gateway did not answer. Check your network, and that it is running.");
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Response} response */
async function errorIn(response) {
  const problem = await response.json().catch(() => undefined);
  if (typeof problem?.detail === "string") return new ApiError(problem);
  const { status } = response;
  const detail = `The answer was HTTP ${status} with no explanation, probably from a proxy in front of the gateway.`;
  return new ApiError({ title: "Unexpected answer", reason: "", status, detail });
}
