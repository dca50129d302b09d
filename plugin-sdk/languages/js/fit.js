// The policy has `reads`, an array of facts, and `judge(now, ask, node)`, which gives a `Verdict`.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

/**
 * @import { Application, Property, Size } from "./heddle.js"
 * @typedef {"user" | "groups" | "queue" | "name" | "kind" | "tags" | "priority" | "size" | "master" | "expected-run"
 *   | "allocation-tags" | "free" | "load" | "devices"} Fact
 * @typedef {{ app: Application, size: Size, master: boolean, expectedRunMs: bigint, allocationTags: string[] }} Ask
 * @typedef {{ resourceName: string, id: string, attributes: Property[] }} Device
 * @typedef {{ host: string, rack: string, partition: string, attributes: Property[], size: Size, free: Size,
 *   loadMemoryMb: bigint, loadCores: number, freeDevices: Device[] }} Node
 */

/**
 * It holds until the node or data that was read changes, or until `validUntil`. An empty one allows the node.
 * @typedef {{ veto?: string, score?: number | bigint, devices?: string[], validUntil?: bigint }} Verdict
 */

export const plugin = pluginOf(Policy);

/** @param {Verdict} verdict */
const whole = ({ veto, score = 0, devices = [], validUntil = 0n }) => ({
  veto: veto ?? null,
  score: typeof score === "bigint" ? score : BigInt(Math.round(score)),
  devices,
  validUntil,
});

export const fit = guarded({
  reads: () => policy.reads,
  judge: (now, ask, /** @type {Node[]} */ nodes) => nodes.map((node) => whole(policy.judge(now, ask, node))),
});
