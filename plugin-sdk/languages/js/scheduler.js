// The policy has `schedule(round)`, and may have `admit`, `queues`, `shares`, `headroom` and `explain`, each with the
// view before the arguments that the WIT gives it. Without them, the leaf `root.default` takes every submission.
import Policy from "../policy.js";
import { guarded, lend, pluginOf, policy } from "./heddle.js";
import { Round, View } from "./view.js";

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
  update(_now, changes) {
    for (const change of changes) view.apply(change);
  },
  schedule: (now, slice, round) => lend(round, () => policy.schedule(new Round(view, now, slice, round)) ?? null),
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
