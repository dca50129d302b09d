// The policy has `cost(now, cause, candidate)`. The cheapest containers are taken first.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

/**
 * @import { Application, Size } from "./heddle.js"
 * @typedef {"preemption" | "node-shrunk"} Cause
 * @typedef {{ app: Application, host: string, size: Size, priority: number, master: boolean, allocated: bigint,
 *   expectedRunMs: bigint }} Candidate
 */

export const plugin = pluginOf(Policy);

export const victim = guarded({
  costs: (now, cause, /** @type {Candidate[]} */ candidates) =>
    candidates.map((candidate) => Number(policy.cost(now, cause, candidate))),
});
