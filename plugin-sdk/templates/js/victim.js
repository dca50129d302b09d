/** @import { Candidate, Cause } from "./build/victim.js" */

export default class Policy {
  static version = "0.1.0";
  static summary = "Takes the smallest containers first, and AMs last";

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.masterCost = settings.integer("master-cost", 1_000_000);
  }

  /** @type {(now: bigint, cause: Cause, candidate: Candidate) => number} */
  cost(_now, _cause, candidate) {
    return Number(candidate.size.memoryMb) + (candidate.master ? this.masterCost : 0);
  }
}
