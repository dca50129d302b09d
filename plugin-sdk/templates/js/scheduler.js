export default class Policy {
  static version = "0.1.0";
  static summary = "Serves the oldest application first, on the first node with room";

  /** @param {import("./build/view.js").Round} round */
  schedule(round) {
    const asks = [...round.view.asks.values()];
    asks.sort((a, b) => Number(a.app.sequence - b.app.sequence) || a.priority - b.priority);
    for (const ask of asks) {
      if (!round.mayTake(ask)) continue;
      for (const node of round.view.nodesFor(ask)) {
        while (round.fits(ask, node) && round.allocate(ask, node)) {
          if (round.spent) return round.now;
        }
      }
    }
    return null;
  }
}
