// The policy has `prepare(container, plan)`.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

export const plugin = pluginOf(Policy);

export const executor = guarded({ prepare: (container, plan) => policy.prepare(container, plan) });
