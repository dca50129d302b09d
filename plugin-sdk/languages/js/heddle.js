// What every kind of plugin has. `policy.js` has a class as its default export, whose constructor takes the settings.
// The class has a `version` and a `summary`, and may list in `hadoopPrefixes` the `yarn.` keys that it reads.
import host from "heddle:plugin/host@1.0.0";
import siteFunctions from "heddle:plugin/site@1.0.0";

/**
 * The WIT's `facts`. A number of 64 bits is a bigint, here and wherever the host gives or takes one.
 * @typedef {{ name: string, value: string }} Property
 * @typedef {{ memoryMb: bigint, vcores: bigint, others: { name: string, value: bigint }[] }} Size
 * @typedef {{ user: string, groups: string[], queue: string, name: string, kind: string, tags: string[],
 *   priority: number }} Application
 */

/**
 * A moment on the site's clocks. Months start at 1, and weekdays at 1 for Monday.
 * @typedef {{ year: number, month: number, day: number, weekday: number, hour: number, minute: number, second: number,
 *   offsetS: number }} LocalTime
 */

/** Lines for the daemon's log. */
export const log = {
  /** @param {string} message */
  debug: (message) => host.log("debug", message),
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

/** The site's data and local time. Times are in milliseconds since 1970. */
export const site = {
  /** What `heddle plugin data set NAME FILE` last gave. @type {(name: string) => string | null} */
  data: (name) => siteFunctions.data(name),
  /** Another number after each change, and 0 if there is no such data. @type {(name: string) => bigint} */
  dataVersion: (name) => siteFunctions.dataVersion(name),
  /** @type {(at: bigint) => LocalTime} */
  toLocal: (at) => siteFunctions.toLocal(at),
  /** When the site's clocks next reach that time. @type {(after: bigint, hour: number, minute: number) => bigint} */
  nextLocal: (after, hour, minute) => siteFunctions.nextLocal(after, hour, minute),
};

/** The site's data of one name, parsed once for each change. @template Parsed */
export class Data {
  version = 0n;
  /** @type {Parsed | null} */ parsed = null;

  /** @param {string} name @param {(text: string) => Parsed} parse */
  constructor(name, parse) {
    this.name = name;
    this.parse = parse;
  }

  /** Null while there is no such data. */
  get() {
    const version = site.dataVersion(this.name);
    if (version !== this.version) {
      const text = site.data(this.name);
      this.parsed = text === null ? null : this.parse(text);
      this.version = version;
    }
    return this.parsed;
  }
}

/** Thrown to refuse a submission, an ask, a reservation or a container. Its message is shown to the user. */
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
    if (/^[+-]?\d+$/.test(text) && Number.isSafeInteger(Number(text))) return Number(text);
    this.refuse(key, `"${text}" is not a whole number`);
    return fallback;
  }

  /** The settings whose keys start with `key` and a dot, by the rest of their keys. @param {string} key */
  table(key) {
    this.configured.used.push(`${key}.*`);
    const keys = [...this.values.keys()].filter((own) => own.startsWith(`${key}.`));
    return new Map(keys.map((own) => [own.slice(key.length + 1), this.text(own)]));
  }

  /**
   * The text of the file in the config folder that `key` names, if it names one. Declares the grant `files`.
   * @type {(key: string) => string | null}
   */
  file(key) {
    if (!this.text(key)) return null;
    this.need("files");
    try {
      return host.settingFile(key);
    } catch (cause) {
      this.refuse(key, cause instanceof Error ? cause.message : String(cause));
      return null;
    }
  }

  /** Tells the operator of a setting that works but is suspect. @type {(key: string, message: string) => void} */
  warn(key, message) {
    this.configured.notes.push({ severity: "warning", key, message });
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

/**
 * The `plugin` interface.
 * @param {{ new (settings: Settings): unknown, version: string, summary: string, hadoopPrefixes?: string[] }} Policy
 */
export function pluginOf(Policy) {
  const { version, summary, hadoopPrefixes = [] } = Policy;
  return guarded({
    describe: () => ({ version, abi: "1.0.0", summary, hadoopPrefixes }),
    configure(pairs) {
      const settings = new Settings(pairs);
      policy = new Policy(settings);
      return settings.configured;
    },
  });
}
