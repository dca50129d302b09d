// The policy has any of `rankQueue`, `rankApp` and `rankNode`. Each gives up to three integers; lower goes first.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

export const plugin = pluginOf(Policy);

/** @param {(number | bigint)[] | undefined} parts */
function key(parts) {
  const [first, second, third] = [...(parts ?? []), 0, 0, 0].map(BigInt);
  return { first, second, third, validUntil: 0n, ignoresUsage: parts === undefined };
}

export const order = guarded({
  rankQueue: (standing) => key(policy.rankQueue?.(standing)),
  rankApp: (standing) => key(policy.rankApp?.(standing)),
  rankNode: (standing) => key(policy.rankNode?.(standing)),
});
