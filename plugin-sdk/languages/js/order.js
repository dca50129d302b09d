// The policy has any of `rankQueue`, `rankApp` and `rankNode`. Each gives up to three integers; lower goes first.
// One that is to be asked again at some time, or that does not depend on usage, gives a whole `Key`. The module
// "heddle:plugin/subject@1.0.0" has more on what is ranked, such as its past usage and its expected run time.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

export const plugin = pluginOf(Policy);

/** @typedef {{ first: bigint, second: bigint, third: bigint, validUntil: bigint, ignoresUsage: boolean }} Key */

/** @param {(number | bigint)[] | Key | undefined} parts */
function key(parts) {
  if (parts && "first" in parts) return parts;
  const [first, second, third] = [...(parts ?? []), 0, 0, 0].map(BigInt);
  return { first, second, third, validUntil: 0n, ignoresUsage: parts === undefined };
}

export const order = guarded({
  rankQueue: (standing) => key(policy.rankQueue?.(standing)),
  rankApp: (standing) => key(policy.rankApp?.(standing)),
  rankNode: (standing) => key(policy.rankNode?.(standing)),
});
