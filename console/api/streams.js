// Reads the API's event streams, and opens them again when they break.

/** @import {Problem} from "./types.js" */
import { send } from "./client.js";
import { EventParser } from "./event-parser.js";
import { ApiError, isTransient, noConnection, problemOf } from "./problem.js";

// The gateway sends a heartbeat every 5 s, so a longer silence is a dead connection that would otherwise look live.
const LONGEST_SILENCE_MS = 20_000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 15_000;

/**
 * Yields a stream's messages in batches, as they arrive. An event named `error` is thrown.
 * @param {string} route
 * @param {import("./urls.js").Query} query
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<any[]>}
 */
export async function* readEvents(route, query, signal) {
  const response = await send("GET", route, {
    query,
    signal,
    accept: "text/event-stream",
    headersWithinMs: LONGEST_SILENCE_MS,
  });
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  const parser = new EventParser();
  try {
    // The stream is open, which a quiet one would otherwise tell only with its first heartbeat.
    yield [];
    for (let text; (text = await nextText(reader)) !== undefined;) {
      const events = parser.push(text);
      yield events.filter((it) => it.name !== "error").map((it) => JSON.parse(it.data));
      const failure = events.find((it) => it.name === "error");
      if (failure) throw new ApiError(JSON.parse(failure.data));
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * @param {ReadableStreamDefaultReader<string>} reader
 * @returns {Promise<string | undefined>}
 */
function nextText(reader) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(noConnection("The gateway has gone silent.")), LONGEST_SILENCE_MS);
    reader
      .read()
      .then(
        ({ value }) => resolve(value),
        () => reject(noConnection("The connection to the gateway broke.")),
      )
      .finally(() => clearTimeout(timer));
  });
}

/**
 * Runs `read` until it ends by itself, fails for good, or is aborted. A hidden tab gives its stream up meanwhile, because
 * over HTTP/1.1 a browser has only six connections for all tabs.
 * @param {(signal: AbortSignal) => Promise<void>} read
 * @param {(problem: Problem, willRetry: boolean) => void} onFailure
 * @param {AbortSignal} signal
 */
export async function keepReading(read, onFailure, signal) {
  let delay = FIRST_RETRY_MS;
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
      continue;
    }
    const began = Date.now();
    const attempt = new AbortController();
    document.addEventListener("visibilitychange", () => document.hidden && attempt.abort(), { signal: attempt.signal });
    try {
      return await read(AbortSignal.any([signal, attempt.signal]));
    } catch (error) {
      if (signal.aborted) return;
      if (attempt.signal.aborted) {
        onFailure(noConnection("This tab was out of sight, and is catching up.").problem, true);
        continue;
      }
      const problem = problemOf(error);
      // A stream ends when its token expires, and the next request then asks for a new one.
      const willRetry = isTransient(problem) || problem.status === 401;
      onFailure(problem, willRetry);
      if (!willRetry) return;
    } finally {
      attempt.abort();
    }
    if (Date.now() - began > LONGEST_RETRY_MS) delay = FIRST_RETRY_MS;
    await new Promise((resolve) => setTimeout(resolve, delay));
    delay = Math.min(delay * 2, LONGEST_RETRY_MS);
  }
}
