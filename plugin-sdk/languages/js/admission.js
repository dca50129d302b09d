// The policy has `reviewJob(now, job, usage)`, `reviewAsk(now, ask, usage)` or both. Each gives a `Decision`. What the
// policy leaves out is accepted.
import Policy from "../policy.js";
import { Refusal, guarded, pluginOf, policy } from "./heddle.js";

/**
 * @import { Application, Size } from "./heddle.js"
 * @typedef {{ app: Application, masterSize: Size | null, lifetimeS: bigint | null, expectedRunMs: bigint }} Job
 * @typedef {{ app: Application, count: number, size: Size, expectedRunMs: bigint }} Ask
 * @typedef {{ applications: number, containers: number, used: Size }} Holdings
 * @typedef {{ app: Holdings, user: Holdings, queue: Holdings, cluster: Size }} Usage
 * @typedef {{ tag: "size", val: Size } | { tag: "priority", val: number }
 *   | { tag: "add-tag" | "remove-tag", val: string }
 *   | { tag: "lifetime-s" | "expected-run-ms", val: bigint }} Amendment
 * @typedef {{ tag: "accept", val: Amendment[] } | { tag: "refuse", val: string }} Decision
 */

export const plugin = pluginOf(Policy);

/** @type {(review: () => Decision | undefined) => Decision} */
function decide(review) {
  try {
    return review() ?? { tag: "accept", val: [] };
  } catch (error) {
    if (error instanceof Refusal) return { tag: "refuse", val: error.message };
    throw error;
  }
}

export const admission = guarded({
  reviewJob: (now, job, usage) => decide(() => policy.reviewJob?.(now, job, usage)),
  reviewAsk: (now, ask, usage) => decide(() => policy.reviewAsk?.(now, ask, usage)),
});
