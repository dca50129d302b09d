// Cuts every container down to a cap on memory. A user who already holds much of the cluster has each further job
// tagged, and put behind the others in its queue.

/**
 * @import { Amendment, Ask, Decision, Job, Usage } from "./build/admission.js"
 * @import { Settings, Size } from "./build/heddle.js"
 */

export default class Policy {
  static version = "0.1.0";
  static summary = "Caps the memory of containers, and tags and demotes the jobs of heavy users";

  /** @param {Settings} settings */
  constructor(settings) {
    this.capMb = BigInt(settings.integer("max-memory-mb", 16_384));
    this.heavyMb = BigInt(settings.integer("heavy-memory-mb", 262_144));
    this.tag = settings.text("heavy-tag", "heavy-user");
    this.priority = settings.integer("heavy-priority", 0);
    if (this.capMb < 1) settings.refuse("max-memory-mb", "it must be at least 1");
  }

  /** @type {(size: Size | null) => Amendment[]} */
  cap(size) {
    return size && size.memoryMb > this.capMb ? [{ tag: "size", val: { ...size, memoryMb: this.capMb } }] : [];
  }

  /** @type {(now: bigint, job: Job, usage: Usage) => Decision} */
  reviewJob(_now, { app, masterSize }, usage) {
    const amendments = this.cap(masterSize);
    // A running job is reviewed again when it is moved or its priority is changed. What it holds itself does not count.
    if (usage.user.used.memoryMb - usage.app.used.memoryMb >= this.heavyMb) {
      if (!app.tags.includes(this.tag)) amendments.push({ tag: "add-tag", val: this.tag });
      if (app.priority > this.priority) amendments.push({ tag: "priority", val: this.priority });
    }
    return { tag: "accept", val: amendments };
  }

  /** @type {(now: bigint, ask: Ask, usage: Usage) => Decision} */
  reviewAsk(_now, { size }) {
    return { tag: "accept", val: this.cap(size) };
  }
}
