// Runs a container under a profiler when its job sets PROFILE. The result lands among the container's logs.
import { Refusal, metrics } from "./build/heddle.js";

/** @type {Map<string, (logDir: string) => string[]>} */
const PROFILERS = new Map([
  ["cpu", (logDir) => ["perf", "record", "-g", "-o", `${logDir}/perf.data`, "--"]],
  ["syscalls", (logDir) => ["strace", "-f", "-c", "-o", `${logDir}/syscalls.txt`, "--"]],
  ["time", (logDir) => ["time", "-v", "-o", `${logDir}/time.txt`, "--"]],
]);

export default class Policy {
  static version = "0.1.0";
  static summary = "Runs a container under perf, strace or time, as its PROFILE variable says";

  /**
   * @param {{ command: { tag: string, val: any }, env: { name: string, value: string }[], logDir: string }} container
   * @param {{ command(argv: string[]): void, setEnv(name: string, value: string): void }} plan
   */
  prepare({ command, env, logDir }, plan) {
    const wanted = env.find(({ name }) => name === "PROFILE")?.value;
    const profiler = wanted ? PROFILERS.get(wanted) : () => [];
    if (!profiler) throw new Refusal(`PROFILE must be one of ${[...PROFILERS.keys()].join(", ")}`);
    metrics.add(wanted ? "profiled" : "plain", 1);
    plan.command([...profiler(logDir), ...(command.tag === "argv" ? command.val : ["bash", "-c", command.val])]);
    for (const { name, value } of env) plan.setEnv(name, value);
  }
}
