// A scheduler's turn: each proposal goes to the host and, if it is accepted, into the view.
import { mayTake } from "./gangs.js";

/** @import { App, Ask, Container, Node, View } from "./view.js" */

/** After this many refusals in a turn, an ask that has been refused is left for the next. */
const MAX_REFUSALS = 1000;

/** @type {(proposal: () => unknown, follow?: () => unknown) => boolean} */
function accepted(proposal, follow) {
  try {
    proposal();
  } catch {
    return false;
  }
  follow?.();
  return true;
}

/** One turn. A proposal says whether the host agreed. */
export class Round {
  /** @type {Set<Ask>} */ refused = new Set();
  refusals = 0;
  /** The asks that have met a limit which the view does not know, such as a queue's maximum. @type {Set<Ask>} */
  stopped = new Set();
  /** @type {Set<Node>} */ allocatedOn = new Set();
  /** @type {bigint | null} */ nextTurn = null;

  /**
   * @param {View} view @param {bigint} now @param {number} slice
   * @param {any} host the WIT's `round`, which the view does not follow
   */
  constructor(view, now, slice, host) {
    this.view = view;
    this.now = now;
    this.slice = slice;
    this.host = host;
  }

  /** Whether the turn has made its share of allocations. If so, return `round.now` to get another soon. */
  get spent() {
    return this.slice <= 0;
  }

  /** Asks for a turn no later than this, whatever the policy returns. @param {bigint} time */
  wakeAt(time) {
    if (this.nextTurn === null || time < this.nextTurn) this.nextTurn = time;
  }

  /**
   * Keeps gangs from blocking each other. Ask before serving any ask; if it may, give it all that it can get.
   * @type {(ask: Ask) => boolean}
   */
  mayTake(ask) {
    return mayTake(this, ask);
  }

  /** Whether it is worth proposing. @param {Ask} ask @param {Node} node */
  fits(ask, node) {
    for (let kind = 0; kind < ask.size.length; kind++) {
      if (ask.size[kind] > 0 && ask.size[kind] > (node.size[kind] ?? 0) - (node.used[kind] ?? 0)) return false;
    }
    if (ask.count > 0 && ask.askClass?.fleeting && this.allocatedOn.has(node)) {
      this.wakeAt(this.now);
      return false;
    }
    return (
      !this.stopped.has(ask) && this.view.allows(ask, node) && (this.refusals < MAX_REFUSALS || !this.refused.has(ask))
    );
  }

  /** Grants one container, and ends the node's hold if it was for this ask. @param {Ask} ask @param {Node} node */
  allocate(ask, node) {
    let allocation;
    try {
      allocation = this.host.allocate(ask.id, node.id);
    } catch (/** @type {any} */ refusal) {
      if ((refusal.payload ?? refusal) === "other" && this.fits(ask, node)) this.stopped.add(ask);
      this.refusals++;
      this.refused.add(ask);
      return false;
    }
    const { app, size, partition, priority, expectedRunMs, master, gang } = ask;
    this.view.add({
      id: allocation.container,
      sequence: allocation.sequence,
      app,
      node,
      size,
      partition,
      priority,
      allocated: this.now,
      expectedRunMs,
      master,
      tags: ask.tags.length > 0 ? ask.tags : undefined,
    });
    this.allocatedOn.add(node);
    if (node.hold?.ask === ask.id) node.hold = null;
    for (const place of ask.places) if (place.count > 0 && [node.host, node.rack].includes(place.name)) place.count--;
    ask.count--;
    // No change will say that this has met the constraint of an ask that was passed over.
    if (ask.tags.length > 0) this.wakeAt(this.now);
    if (gang && gang.gathered++ === 0) gang.since = this.now;
    // A turn that ended within a gang would leave it gathering for no reason.
    if (gang && ask.count > 0) return true;
    this.slice -= gang?.gathered ?? 1;
    // The next container should go by the node's new verdict.
    if (ask.askClass?.fleeting) this.slice = 0;
    return true;
  }

  /** Records that the application has passed the limits on running applications. @param {App} app */
  activate(app) {
    return accepted(
      () => this.host.activate(app.id),
      () => (app.active = true),
    );
  }

  /** Records that the node is kept for the ask. The policy must honour that. @param {Ask} ask @param {Node} node */
  hold(ask, node) {
    return accepted(
      () => this.host.hold(ask.id, node.id),
      () => (node.hold ??= { ask: ask.id, since: this.now }),
    );
  }

  /** @param {Node} node */
  releaseHold(node) {
    return accepted(
      () => this.host.releaseHold(node.id),
      () => (node.hold = null),
    );
  }

  /**
   * Sorts them as the `victim` plugins would have them taken. Those that they cannot tell apart keep their order.
   * @param {Iterable<Container>} containers
   */
  rankVictims(containers) {
    const given = [...containers];
    const ranks = this.host.rankVictims(given.map(({ id }) => id));
    if (ranks === null) return given;
    return [...given.keys()].sort((a, b) => ranks[a] - ranks[b] || a - b).map((at) => given[at]);
  }

  /**
   * Warns the AM, and gives the earliest time for `preempt`, or null if refused. Needs the grant `preempt`.
   * @type {(container: Container) => bigint | null}
   */
  notice(container) {
    let earliest = null;
    accepted(
      () => (earliest = this.host.notice(container.id)),
      () => (container.noticed ??= this.now),
    );
    return earliest;
  }

  /** @param {Container} container */
  withdrawNotice(container) {
    return accepted(
      () => this.host.withdrawNotice(container.id),
      () => (container.noticed = undefined),
    );
  }

  /** Kills a container whose notice period has passed. It goes after this turn. @param {Container} container */
  preempt(container) {
    return accepted(() => this.host.preempt(container.id));
  }

  /** Gives up the containers that a gang has gathered. They leave the view after this turn. @param {Ask} ask */
  disband(ask) {
    return accepted(() => this.host.disband(ask.id));
  }

  /** Ends an ask that can never be granted, and tells its AM why. @param {Ask} ask @param {string} reason */
  reject(ask, reason) {
    return accepted(() => this.host.reject(ask.id, reason));
  }
}
