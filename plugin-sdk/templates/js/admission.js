/** @import { Ask, Decision, Job, Usage } from "./build/admission.js" */

export default class Policy {
  static version = "0.1.0";
  static summary = "Gives each job a lifetime, and limits the count of an ask";

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.lifetimeS = BigInt(settings.integer("lifetime-s", 86_400));
    this.maxCount = settings.integer("max-count", 1000);
    if (this.lifetimeS < 1) settings.refuse("lifetime-s", "it must be at least 1");
  }

  /** @type {(now: bigint, job: Job, usage: Usage) => Decision} */
  reviewJob(_now, job) {
    return { tag: "accept", val: job.lifetimeS === null ? [{ tag: "lifetime-s", val: this.lifetimeS }] : [] };
  }

  /** @type {(now: bigint, ask: Ask, usage: Usage) => Decision} */
  reviewAsk(_now, ask) {
    if (ask.count <= this.maxCount) return { tag: "accept", val: [] };
    return { tag: "refuse", val: `an ask may be for at most ${this.maxCount} containers` };
  }
}
