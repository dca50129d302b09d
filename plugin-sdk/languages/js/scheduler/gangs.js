// Lets gangs come together without waiting for each other.
//
// A gang that fits at once needs no care. Of the others, one in each partition gathers room as it frees up, and only if
// it would fit beside the AMs that run there. It gives up what it has when that is no longer so, or when it takes too
// long.

/**
 * @import { Round } from "./round.js"
 * @import { Ask, Node, View } from "./view.js"
 */

/** How long a gang may gather. It then stands back for a tenth of that. */
const PATIENCE_MS = 600_000n;
/** For a gang that was disbanded for any other reason. */
const SHORT_REST_MS = 1000n;

/** Whether the ask may take containers now. @param {Round} round @param {Ask} ask */
export function mayTake(round, ask) {
  const { view, now } = round;
  if (!ask.gang || ask.count === 0) return ask.count > 0;
  if (now < ask.restsUntil) {
    round.wakeAt(ask.restsUntil);
    return false;
  }
  const { gathered, since } = ask.gang;
  if (gathered === 0 && fitsAtOnce(view, ask)) return true;
  const gatherer = view.gatherers.get(ask.partition) ?? ask;
  const isBehind = gatherer !== ask && gatherer.count > 0 && (gatherer.gang?.gathered ?? 0) > 0;
  const deadline = (gathered > 0 ? since : now) + PATIENCE_MS;
  if (!isBehind && now < deadline && couldEverFit(view, ask, ask.count + gathered)) {
    view.gatherers.set(ask.partition, ask);
    round.wakeAt(deadline);
    return true;
  }
  if (gathered > 0) {
    round.disband(ask);
    ask.restsUntil = now + (now < deadline ? SHORT_REST_MS : PATIENCE_MS / 10n);
    round.wakeAt(ask.restsUntil);
  }
  return false;
}

/**
 * Whether the ask's own partition holds so many. `taken` gives what a node cannot offer, or null to leave it out.
 * @type {(view: View, ask: Ask, count: number, taken: (node: Node) => number[] | null) => boolean}
 */
function hasRoom(view, ask, count, taken) {
  for (const node of view.nodes.values()) {
    const used = node.partition === ask.partition && taken(node);
    if (!used) continue;
    const times = ask.size.map((amount, kind) =>
      amount > 0 ? Math.floor(((node.size[kind] ?? 0) - (used[kind] ?? 0)) / amount) : Infinity,
    );
    count -= Math.max(0, Math.min(...times));
    if (count <= 0) return true;
  }
  return false;
}

/**
 * Under a constraint or a fleeting verdict, each container's place depends on those before it: there is no telling.
 * @param {View} view @param {Ask} ask
 */
function fitsAtOnce(view, ask) {
  if (ask.anyOf.length > 0 || ask.askClass?.fleeting) return false;
  return hasRoom(view, ask, ask.count, (node) => (view.allows(ask, node) ? node.used : null));
}

/**
 * AMs may be waiting for the gang, so their room never frees up. It errs on the side of fitting.
 * @param {View} view @param {Ask} ask @param {number} count
 */
function couldEverFit(view, ask, count) {
  return hasRoom(view, ask, count, (node) => {
    const isVetoed = ask.askClass && !ask.askClass.fleeting && !ask.askClass.scores.has(node.id);
    if (isVetoed || !view.allowsPlace(ask, node)) return null;
    const masters = [...node.containers].filter((container) => container.master);
    return ask.size.map((_, kind) => masters.reduce((sum, { size }) => sum + (size[kind] ?? 0), 0));
  });
}
