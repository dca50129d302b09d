// The policy has `adjust(now, container, adjustment)`, which throws a `Refusal` to fail the launch.
import Policy from "../policy.js";
import { guarded, lend, pluginOf, policy } from "./heddle.js";

/**
 * @import { Property, Size } from "./heddle.js"
 * @typedef {{ id: string, user: string, size: Size, master: boolean, executor: string, inImage: boolean,
 *   command: string[], env: Property[], workDir: string, logDir: string }} Container
 * @typedef {{ setEnv(name: string, value: string): void, unsetEnv(name: string): void, wrap(argv: string[]): void,
 *   mount(source: string, target: string, writable: boolean): void }} Adjustment
 */

export const plugin = pluginOf(Policy);

export const launch = guarded({
  adjust: (now, container, adjustment) => lend(adjustment, () => policy.adjust(now, container, adjustment)),
});
