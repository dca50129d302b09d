// Shares the cluster among users, not queues: each container goes to the waiting user who has least memory, however
// many applications the others have submitted. A user's own applications are served in turn.

/** @import { Ask, Node, Round } from "./build/view.js" */

export default class Policy {
  static version = "0.1.0";
  static summary = "Gives each container to the waiting user who has least";

  /** @param {Round} round */
  schedule(round) {
    const { apps, asks, nodes } = round.view;
    /** @type {Map<string, { used: number, asks: Ask[] }>} */
    const users = new Map();
    for (const app of apps.values()) {
      const user = users.get(app.user) ?? { used: 0, asks: [] };
      users.set(app.user, { ...user, used: user.used + (app.used[0] ?? 0) });
    }
    const inTurn = [...asks.values()].sort(
      (a, b) => Number(a.app.sequence - b.app.sequence) || a.priority - b.priority,
    );
    for (const ask of inTurn) users.get(ask.app.user)?.asks.push(ask);

    const open = [...nodes.values()].filter((node) => node.size[0] > (node.used[0] ?? 0));
    const nodesFor = (/** @type {Ask} */ ask) => (ask.askClass ? round.view.nodesFor(ask) : open);
    /** Room only shrinks in a turn, so an ask never looks at a node twice. @type {Map<Ask, Node[]>} */
    const untried = new Map();
    let waiting = [...users.values()];
    while ((waiting = waiting.filter((user) => user.asks.length > 0)).length > 0) {
      if (round.spent) return round.now;
      const user = waiting.reduce((least, next) => (next.used < least.used ? next : least));
      const ask = user.asks[0];
      const left = untried.get(ask) ?? (round.mayTake(ask) ? nodesFor(ask).toReversed() : []);
      untried.set(ask, left);
      // A gang takes all that it can at once. Dealt out in turn, two could each get a part and wait for ever.
      while (left.length > 0 && ask.count > 0) {
        const node = left[left.length - 1];
        if (round.fits(ask, node) && round.allocate(ask, node)) {
          user.used += ask.size[0];
          if (!ask.gang) break;
        } else left.pop();
      }
      if (left.length === 0 || ask.count === 0) user.asks.shift();
    }
    return null;
  }
}
