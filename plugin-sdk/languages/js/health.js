// The policy has `check(now)`.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

export const plugin = pluginOf(Policy);

export const health = guarded({ check: (now) => policy.check(now) });
