// The policy has `place(submission)`.
import Policy from "../policy.js";
import { guarded, pluginOf, policy } from "./heddle.js";

export const plugin = pluginOf(Policy);

export const placement = guarded({ place: (submission) => policy.place(submission) });
