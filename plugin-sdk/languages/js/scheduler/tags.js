// Counts allocation tags, and tests a node against an ask's constraint as the host will.

/**
 * @import { Property } from "./heddle.js"
 * @import { App, Ask, Container, Node } from "./view.js"
 * @typedef {{ tag: "asker" | "others" | "all" } | { tag: "app", val: bigint } | { tag: "tagged", val: string }} Owners
 * @typedef {{ tag: string, owners: Owners, byRack: boolean, min: number, max: number }} Cardinality
 * @typedef {{ tag: "tags", val: Cardinality } | { tag: "has" | "lacks", val: Property }} Condition
 */

/** A node's handle, a rack, or null for the whole cluster. @typedef {number | string | null} Area */

/** @type {(tag: string, area: Area) => string} */
const keyOf = (tag, area) => JSON.stringify([tag, area]);

/** @type {(app: App, owners: Owners, ask: Ask) => boolean} */
function isAmong(app, owners, ask) {
  switch (owners.tag) {
    case "asker":
      return app === ask.app;
    case "others":
      return app !== ask.app;
    case "app":
      return app.sequence === owners.val;
    case "tagged":
      return app.tags.includes(owners.val);
    default:
      return true;
  }
}

export class Tags {
  /** By tag and area. @type {Map<string, Map<App, number>>} */
  counts = new Map();

  /** @param {Container} container @param {number} step */
  count({ app, node, tags = [] }, step) {
    for (const key of tags.flatMap((tag) => [node.id, node.rack, null].map((area) => keyOf(tag, area)))) {
      const apps = this.counts.get(key) ?? new Map();
      this.counts.set(key, apps.set(app, (apps.get(app) ?? 0) + step));
      if (apps.get(app) === 0) apps.delete(app);
      if (apps.size === 0) this.counts.delete(key);
    }
  }

  /** Whether the node meets the ask's constraint. @param {Ask} ask @param {Node} node */
  allow(ask, node) {
    return ask.anyOf.length === 0 || ask.anyOf.some((all) => all.every((it) => this.meets(ask, it, node)));
  }

  /** @param {Ask} ask @param {Condition} condition @param {Node} node */
  meets(ask, { tag, val }, node) {
    if (tag !== "tags") {
      return node.attributes.some(({ name, value }) => name === val.name && value === val.value) === (tag === "has");
    }
    // Otherwise the first container of an ask that wants to be near its own could never start.
    const countsItself = ask.tags.includes(val.tag) && isAmong(ask.app, val.owners, ask);
    const least = countsItself ? Math.min(val.min, this.countIn(ask, val, null)) : val.min;
    const count = this.countIn(ask, val, val.byRack ? node.rack : node.id);
    return least <= count && count <= val.max;
  }

  /** @param {Ask} ask @param {Cardinality} wanted @param {Area} area */
  countIn(ask, wanted, area) {
    const apps = [...(this.counts.get(keyOf(wanted.tag, area)) ?? [])];
    return apps.reduce((sum, [app, count]) => sum + (isAmong(app, wanted.owners, ask) ? count : 0), 0);
  }
}
