// The policy has `schedule(round)`. It may have `admit`, `queues`, `shares`, `headroom`, `explain`, `plans` and `fit`,
// each with the view before the arguments that the WIT gives it, but for the time, which is `view.now`. Without them,
// the leaf `root.default` takes every submission. `onChange(view, change)` hears of a change before the view does.
import Policy from "../policy.js";
import { Refusal, guarded, lend, pluginOf, policy } from "./heddle.js";
import { Round } from "./round.js";
import { View } from "./view.js";

export const plugin = pluginOf(Policy);

const view = new View();

/** `root.default`, and the queues in which an earlier scheduler has left applications. */
function queues() {
  const leaves = new Set(["root.default", ...[...view.apps.values()].map((app) => app.queue)]);
  const paths = [...leaves].flatMap((leaf) => leaf.split(".").map((_, at, parts) => parts.slice(0, at + 1).join(".")));
  return [...new Set(paths)].map((path) => ({
    path,
    leaf: leaves.has(path),
    state: path === "root" || path === "root.default" ? "running" : "draining",
    onDemand: false,
    createsLevels: 0,
    submitAcl: "*",
    adminAcl: " ",
    maxAllocation: [],
    partitions: null,
    defaultPartition: "",
  }));
}

export const scheduler = guarded({
  update(now, changes) {
    view.now = now;
    for (const change of changes) {
      policy.onChange?.(view, change);
      view.apply(change);
    }
  },
  schedule(now, slice, host) {
    view.now = now;
    const round = new Round(view, now, slice, host);
    const wanted = lend(host, () => policy.schedule(round)) ?? null;
    if (wanted !== null) round.wakeAt(wanted);
    return round.nextTurn;
  },
  admit: (submission, existing) =>
    policy.admit?.(view, submission, existing) ?? {
      queue: "root.default",
      priority: submission.priority ?? 0,
      lifetimeS: submission.lifetimeS,
      maxLifetimeS: null,
      newQueues: [],
    },
  queues: () => policy.queues?.(view) ?? queues(),
  shares: () => policy.shares?.(view) ?? [],
  // The host cuts it down to what is free.
  headroom: (app) => policy.headroom?.(view, app) ?? Array(8).fill(1n << 40n),
  explain: (app) => policy.explain?.(view, app) ?? null,
});

export const fitting = guarded({
  updateFit(_now, changes) {
    for (const change of changes) view.applyFit(change);
  },
});

export const planner = guarded({
  plans: () => policy.plans?.(view) ?? [],
  fit(now, request) {
    view.now = now;
    if (!policy.fit) throw new Refusal("the scheduler takes no reservations");
    return policy.fit(view, request);
  },
});
