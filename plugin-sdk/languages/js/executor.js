// The policy has `prepare(container, plan)`.
import Policy from "../policy.js";
import { guarded, lend, pluginOf, policy } from "./heddle.js";

export const plugin = pluginOf(Policy);

export const executor = guarded({
  prepare: (container, plan) => lend(plan, () => policy.prepare(container, plan)),
});
