import { Data, metrics, site } from "./build/heddle.js";

/** @import { Round, View } from "./build/view.js" */

export default class Policy {
  static version = "0.1.0";
  static summary = "Reports what its view shows, proposes every ask on every node, and fails if the host disagrees";

  data = new Data("probe", Number);

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    settings.need("preempt");
  }

  /** @param {View} view @param {{ tag: string, val: any }} change */
  onChange(view, { tag, val }) {
    if (tag === "ask-added") metrics.add("asks_heard", Number(!view.asks.has(val.id)));
  }

  plans() {
    return [{ queue: "root.default", submitAcl: "*", listAcl: "*", adminAcl: "*" }];
  }

  /** @param {View} _view @param {any} request */
  fit(_view, { arrival, deadline, stages }) {
    return [{ start: arrival, end: deadline, size: stages[0].size }];
  }

  /** @param {Round} round */
  schedule(round) {
    const { view, now } = round;
    const [nodes, apps, asks] = [[...view.nodes.values()], [...view.apps.values()], [...view.asks.values()]];
    const containers = round.rankVictims(view.containers.values());
    /** @type {Record<string, (number | bigint | boolean)[]>} */
    const figures = {
      load_mb: nodes.map((node) => node.load.memoryMb),
      holds: nodes.map((node) => node.hold?.since ?? 0),
      notices: containers.map((it) => it.noticed ?? 0),
      allocated: containers.map((it) => it.allocated + it.sequence),
      expected_run_ms: containers.flatMap((it) => [it.expectedRunMs, it.priority]),
      tags: containers.map((it) => it.tags?.length ?? 0),
      gangs: asks.flatMap(({ gang }) => (gang?.gathered ? [gang.since, gang.gathered] : [])),
      used_mb: apps.map((app) => app.used[0] ?? 0),
      pending_mb: apps.map((app) => view.pending(app)[0]),
      active: apps.map((app) => app.active),
      reservations: [...view.reservations.values()].map((it) => it.slots[0].end),
      best_scores: asks.flatMap((ask) => view.nodesFor(ask).map((node) => view.score(ask, node))[0] ?? 0),
      first_victim_mb: [containers[0]?.size[0] ?? 0],
      data: [this.data.get() ?? 0],
      local_time: [site.nextLocal(now, 18, 0), site.toLocal(now).hour],
    };
    for (const [name, terms] of Object.entries(figures)) {
      const sum = terms.map(Number).reduce((a, b) => a + b, 0);
      metrics.set(name, sum);
    }

    for (const victim of containers.slice(0, 2)) {
      if (!(victim.noticed ? round.withdrawNotice(victim) : round.notice(victim))) throw new Error("it was refused");
    }
    for (const ask of asks) {
      round.activate(ask.app);
      for (const node of nodes) {
        const fits = round.fits(ask, node);
        if (fits !== round.allocate(ask, node)) throw new Error(`the SDK says ${fits} of ${ask.id} on ${node.host}`);
        if (round.spent && round.fits(ask, node)) throw new Error("the SDK goes by an outdated verdict");
        if (round.spent) return now;
        if (!fits && !round.hold(ask, node) && view.allows(ask, node)) round.releaseHold(node);
      }
    }
    return null;
  }
}
