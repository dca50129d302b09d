// A scheduler's copy of the host's ledger, kept current from its changes. `wit/scheduler.wit` describes the fields that
// come straight from the host. Amounts of resources are arrays of numbers: memory in MiB, vcores, and the rest.
import { Tags } from "./tags.js";

export { Round } from "./round.js";

/**
 * @import { Property } from "./heddle.js"
 * @import { Condition } from "./tags.js"
 * @typedef {{ id: number, name: string, exclusive: boolean }} Partition
 * @typedef {{ id: number, host: string, rack: string, size: number[], used: number[], partition: number, open: boolean,
 *   attributes: Property[], load: { memoryMb: bigint, cores: number }, hold: { ask: number, since: bigint } | null,
 *   containers: Set<Container> }} Node
 * @typedef {{ id: number, sequence: bigint, queue: string, user: string, groups: string[], name: string,
 *   tags: string[], priority: number, submitted: bigint, masterSize: ArrayLike<bigint>, masterPartition: number,
 *   unmanaged: boolean, active: boolean, used: number[], avoids: string[], asks: Set<Ask>,
 *   containers: Set<Container> }} App
 * @typedef {{ name: string, count: number, relax: boolean }} Place
 * @typedef {{ id: number, app: App, priority: number, requestId: bigint, count: number, size: number[],
 *   partition: number, since: bigint, expectedRunMs: bigint, master: boolean, node: number | null, places: Place[],
 *   relax: boolean, tags: string[], anyOf: Condition[][], gang: { gathered: number, since: bigint } | null,
 *   askClass: AskClass | null, restsUntil: bigint }} Ask
 * @typedef {{ id: number, sequence: bigint, app: App, node: Node, size: number[], partition: number, priority: number,
 *   allocated: bigint, expectedRunMs: bigint, master: boolean, tags?: string[], noticed?: bigint }} Container
 * @typedef {{ start: bigint, end: bigint, size: ArrayLike<bigint> }} Slot
 * @typedef {{ id: string, queue: string, user: string, periodMs: bigint, slots: Slot[] }} Reservation
 */

/**
 * The asks that the `fit` plugins cannot tell apart. A node with no score is vetoed, or has not been judged. If the
 * class is fleeting, an allocation on a node outdates the verdict for that node.
 * @typedef {{ fleeting: boolean, scores: Map<number, bigint> }} AskClass
 */

/** @param {ArrayLike<bigint>} resources */
const numbers = (resources) => Array.from(resources, Number);

/** @type {<T>(map: Map<number, T>, id: number) => T} */
const known = (map, id) => /** @type {any} */ (map.get(id));

/** Adds up amounts of resources. @param {number[][]} amounts */
export function total(amounts) {
  const sums = [0, 0];
  for (const each of amounts) each.forEach((amount, kind) => (sums[kind] = (sums[kind] ?? 0) + amount));
  return sums;
}

export class View {
  now = 0n;
  /** @type {Map<number, Partition>} */ partitions = new Map();
  /** @type {Map<number, Node>} */ nodes = new Map();
  /** @type {Map<number, App>} */ apps = new Map();
  /** @type {Map<number, Ask>} */ asks = new Map();
  /** @type {Map<number, Container>} */ containers = new Map();
  /** @type {Map<string, Reservation>} */ reservations = new Map();
  /** @type {Map<number, boolean>} */ exclusive = new Map();
  /** @type {Map<number, AskClass>} */ classes = new Map();
  /** The last gang that `Round.mayTake` let gather in each partition. @type {Map<number, Ask>} */
  gatherers = new Map();
  tags = new Tags();

  /** The sum of a partition's nodes. @param {number} partition */
  total(partition) {
    return total([...this.nodes.values()].filter((node) => node.partition === partition).map((node) => node.size));
  }

  /** The sum of the containers on a partition's nodes. @param {number} partition */
  used(partition) {
    return total([...this.nodes.values()].filter((node) => node.partition === partition).map((node) => node.used));
  }

  /** All that an application's asks still want. @param {App} app */
  pending(app) {
    return total([...app.asks].map((ask) => ask.size.map((amount) => amount * ask.count)));
  }

  /** Whether the host would allow it if there were room, whatever is held. @param {Ask} ask @param {Node} node */
  allows(ask, node) {
    return (ask.askClass?.scores.has(node.id) ?? true) && this.allowsPlace(ask, node) && this.tags.allow(ask, node);
  }

  /** As `allows`, but for the constraint and the `fit` plugins. @param {Ask} ask @param {Node} node */
  allowsPlace(ask, node) {
    const wanted = (/** @type {string} */ name) => ask.places.find((place) => place.name === name && place.count > 0);
    const borrows = ask.partition === 0 && !ask.master && !this.exclusive.get(node.partition);
    return (
      ask.count > 0 &&
      node.open &&
      (ask.node ?? node.id) === node.id &&
      (ask.partition === node.partition || borrows) &&
      (wanted(node.host) !== undefined || (wanted(node.rack) ?? ask).relax) &&
      !ask.app.avoids.includes(node.host) &&
      !ask.app.avoids.includes(node.rack)
    );
  }

  /** What the `fit` plugins make of the node for the ask. Higher is better. @param {Ask} ask @param {Node} node */
  score(ask, node) {
    return ask.askClass?.scores.get(node.id) ?? 0n;
  }

  /** The nodes that no `fit` plugin keeps the ask off, the highest score first. @param {Ask} ask */
  nodesFor({ askClass }) {
    if (!askClass) return [...this.nodes.values()];
    const ranked = [...askClass.scores].sort(([a, aScore], [b, bScore]) => Number(bScore - aScore) || a - b);
    return ranked.map(([id]) => known(this.nodes, id));
  }

  /** @param {{ tag: string, val: any }} change */
  apply({ tag, val }) {
    switch (tag) {
      case "container-added":
        return this.add({
          ...val,
          app: this.apps.get(val.app),
          node: this.nodes.get(val.node),
          size: numbers(val.size),
        });
      case "container-removed":
        return this.remove(val);
      case "container-resized":
        return this.add(Object.assign(this.remove(val.container), { size: numbers(val.size) }));
      case "container-tagged":
        return this.add(Object.assign(this.remove(val.container), { tags: val.tags }));
      case "partition-set":
        this.partitions.set(val.id, val);
        return this.exclusive.set(val.id, val.exclusive);
      case "partition-removed":
        return this.partitions.delete(val);
      case "node-set":
        return this.setNode(val);
      case "node-load":
        return Object.assign(known(this.nodes, val.node), { load: val });
      case "node-removed":
        for (const { scores } of this.classes.values()) scores.delete(val);
        return this.nodes.delete(val);
      case "app-set": {
        const app = this.apps.get(val.id) ?? { used: [], avoids: [], asks: new Set(), containers: new Set() };
        return this.apps.set(val.id, Object.assign(app, val));
      }
      case "app-avoids":
        return Object.assign(known(this.apps, val.app), { avoids: val.places });
      case "app-removed":
        return this.apps.delete(val);
      case "ask-added": {
        const plain = { places: [], relax: true, tags: [], anyOf: [], gang: null, askClass: null, restsUntil: 0n };
        const ask = { ...val, ...plain, app: this.apps.get(val.app), size: numbers(val.size) };
        ask.app.asks.add(ask);
        return this.asks.set(val.id, ask);
      }
      case "ask-count":
        return Object.assign(known(this.asks, val.ask), { count: val.count });
      case "ask-locality":
        return Object.assign(known(this.asks, val.ask), { places: val.places, relax: val.relax });
      case "ask-terms":
        return Object.assign(known(this.asks, val.ask), { tags: val.tags, anyOf: val.anyOf });
      case "ask-gang":
        return Object.assign(known(this.asks, val.ask), { gang: val });
      case "ask-removed": {
        const ask = Object.assign(known(this.asks, val), { count: 0 });
        ask.app.asks.delete(ask);
        return this.asks.delete(val);
      }
      case "hold-set":
        return Object.assign(known(this.nodes, val.node), { hold: val });
      case "hold-removed":
        return Object.assign(known(this.nodes, val), { hold: null });
      case "notice-set":
        return Object.assign(known(this.containers, val.container), { noticed: val.since });
      case "notice-removed":
        return Object.assign(known(this.containers, val), { noticed: undefined });
      case "reservation-set":
        return this.reservations.set(val.id, val);
      case "reservation-removed":
        return this.reservations.delete(val);
    }
  }

  /** @param {{ tag: string, val: any }} change */
  applyFit({ tag, val }) {
    switch (tag) {
      case "verdict-set": {
        const { scores } = known(this.classes, val.classId);
        return val.vetoed ? scores.delete(val.node) : scores.set(val.node, val.score);
      }
      case "ask-joined":
        return Object.assign(known(this.asks, val.ask), { askClass: known(this.classes, val.classId) });
      case "class-set": {
        const fresh = { fleeting: val.fleeting, scores: new Map() };
        return this.classes.set(val.id, Object.assign(this.classes.get(val.id) ?? {}, fresh));
      }
      case "class-removed":
        for (const ask of this.asks.values()) if (ask.askClass === this.classes.get(val)) ask.askClass = null;
        return this.classes.delete(val);
    }
  }

  /** @param {any} facts */
  setNode(facts) {
    const fresh = () => ({ used: [], load: { memoryMb: 0n, cores: 0 }, hold: null, containers: new Set() });
    const node = this.nodes.get(facts.id) ?? fresh();
    // Its rack may be another.
    for (const container of node.containers) this.tags.count(container, -1);
    this.nodes.set(facts.id, Object.assign(node, facts, { size: numbers(facts.size) }));
    for (const container of node.containers) this.tags.count(container, 1);
  }

  /** @param {Container} container */
  add(container) {
    this.containers.set(container.id, container);
    container.app.containers.add(container);
    container.node.containers.add(container);
    this.charge(container, 1);
  }

  /** @param {number} id */
  remove(id) {
    const container = known(this.containers, id);
    this.containers.delete(id);
    container.app.containers.delete(container);
    container.node.containers.delete(container);
    this.charge(container, -1);
    return container;
  }

  /** @param {Container} container @param {number} sign */
  charge(container, sign) {
    const { app, node, size } = container;
    for (let kind = 0; kind < size.length; kind++) {
      app.used[kind] = (app.used[kind] ?? 0) + sign * size[kind];
      node.used[kind] = (node.used[kind] ?? 0) + sign * size[kind];
    }
    if (container.tags) this.tags.count(container, sign);
  }
}
