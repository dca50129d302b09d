import { metrics } from "./build/heddle.js";

export default class Policy {
  static version = "0.1.0";
  static summary = "Sends applications with a tag to a queue";

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.tag = settings.text("tag", "nightly");
    this.queue = settings.text("queue", "batch");
  }

  /** @param {{ user: string, name: string, tags: string[] }} submission */
  place(submission) {
    if (!submission.tags.includes(this.tag)) return { tag: "pass" };
    metrics.add("moved", 1);
    return { tag: "queue", val: this.queue };
  }
}
