/** @import { Ask, Fact, Node, Verdict } from "./build/fit.js" */

export default class Policy {
  static version = "0.1.0";
  static summary = "Keeps AMs off spot nodes, and prefers those for other containers";

  /** @type {Fact[]} */
  reads = ["master"];

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.attribute = settings.text("attribute", "rm.yarn.io/spot");
  }

  /** @type {(now: bigint, ask: Ask, node: Node) => Verdict} */
  judge(_now, ask, node) {
    if (!node.attributes.some(({ name, value }) => name === this.attribute && value === "true")) return {};
    return ask.master ? { veto: "an AM must not run on a spot node" } : { score: 1 };
  }
}
