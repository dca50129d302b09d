/** @import { Adjustment, Container } from "./build/launch.js" */

export default class Policy {
  static version = "0.1.0";
  static summary = "Tells each container how much heap it may use";

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.percent = BigInt(settings.integer("percent", 80));
  }

  /** @type {(now: bigint, container: Container, adjustment: Adjustment) => void} */
  adjust(_now, container, adjustment) {
    adjustment.setEnv("HEAP_MB", String((container.size.memoryMb * this.percent) / 100n));
  }
}
