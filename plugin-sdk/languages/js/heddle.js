// What every kind of plugin has. `policy.js` has a class as its default export, whose constructor takes the settings.
import host from "heddle:plugin/host@1.0.0";

/** Lines for the daemon's log. */
export const log = {
  /** @param {string} message */
  info: (message) => host.log("info", message),
  /** @param {string} message */
  warn: (message) => host.log("warn", message),
  /** @param {string} message */
  error: (message) => host.log("error", message),
};

/** Figures for `heddle plugin stats`. */
export const metrics = {
  /** @type {(name: string, amount: number) => void} */
  add: (name, amount) => host.addMetric(name, amount),
  /** @type {(name: string, value: number) => void} */
  set: (name, value) => host.setMetric(name, value),
};

/** Thrown to refuse a submission or a container. Its message is shown to the user. */
export class Refusal extends Error {}

/** The plugin's settings, and what it has to say about them. */
export class Settings {
  /** @type {{ notes: { severity: string, key: string, message: string }[], used: string[], needs: string[] }} */
  configured = { notes: [], used: [], needs: [] };

  /** @param {{ key: string, value: string }[]} settings */
  constructor(settings) {
    this.values = new Map(settings.map(({ key, value }) => [key, value.trim()]));
  }

  /** @type {(key: string, fallback?: string) => string} */
  text(key, fallback = "") {
    this.configured.used.push(key);
    return this.values.get(key) || fallback;
  }

  /** @type {(key: string, fallback: number) => number} */
  integer(key, fallback) {
    const text = this.text(key, String(fallback));
    if (!/^[+-]?\d+$/.test(text)) this.refuse(key, `"${text}" is not a whole number`);
    return Number(text);
  }

  /** @type {(key: string, message: string) => void} */
  refuse(key, message) {
    this.configured.notes.push({ severity: "error", key, message });
  }

  /** Declares a grant that the operator must give. @param {string} grant */
  need(grant) {
    this.configured.needs.push(grant);
  }
}

/**
 * Wraps the functions of an exported interface. An exception that is no `Refusal` is logged, and is then a fault.
 * @param {Record<string, (...args: any[]) => unknown>} functions
 */
export function guarded(functions) {
  /** @param {(...args: any[]) => unknown} call @param {unknown[]} args */
  const guard = (call, args) => {
    try {
      return call(...args);
    } catch (error) {
      if (error instanceof Refusal) throw error.message;
      log.error(`${error} ${error instanceof Error ? error.stack : ""}`);
      throw error;
    }
  };
  return Object.fromEntries(
    Object.entries(functions).map(([name, call]) => [name, (/** @type {unknown[]} */ ...args) => guard(call, args)]),
  );
}

/** Lends a handle of the host's for one call. @type {<T>(handle: any, call: () => T) => T} */
export function lend(handle, call) {
  try {
    return call();
  } finally {
    handle[Symbol.dispose]();
  }
}

/** The one instance of the policy. @type {any} */
export let policy;

/** The `plugin` interface. @param {{ new (settings: Settings): unknown, version: string, summary: string }} Policy */
export function pluginOf(Policy) {
  return guarded({
    describe: () => ({ version: Policy.version, abi: "1.0.0", summary: Policy.summary, hadoopPrefixes: [] }),
    configure(pairs) {
      const settings = new Settings(pairs);
      policy = new Policy(settings);
      return settings.configured;
    },
  });
}
