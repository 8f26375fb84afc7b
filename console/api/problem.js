/** @import {Problem} from "./types.js" */

/** A failure in the API's own shape, whether the gateway reported it or the console met it on the way. */
export class ApiError extends Error {
  /** @param {Problem} problem */
  constructor(problem) {
    super(problem.detail);
    this.problem = problem;
  }
}

/**
 * @param {unknown} error
 * @returns {Problem}
 */
export function problemOf(error) {
  if (error instanceof ApiError) return error.problem;
  return { title: "That did not work", reason: "", detail: error instanceof Error ? error.message : String(error) };
}

/**
 * Whether the same request could succeed a moment later.
 * @param {Problem} problem
 */
export function isTransient({ status, reason }) {
  return reason === "NO_CONNECTION" || status === 408 || status === 429 || (status ?? 0) >= 500;
}

/**
 * Whether the gateway itself turned the request down. After any other failure, a write may have taken effect.
 * @param {Problem} problem
 */
export function isRefusal({ status, reason }) {
  return reason !== "" && status !== undefined && status < 500;
}

/** @param {string} detail */
export function noConnection(detail) {
  return new ApiError({ title: "No connection to the gateway", reason: "NO_CONNECTION", detail });
}
