export default class Policy {
  static version = "0.1.0";
  static summary = "Runs containers at a lower priority";

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.niceness = settings.integer("niceness", 10);
  }

  /**
   * @param {{ command: { tag: string, val: any }, env: { name: string, value: string }[] }} container
   * @param {{ command(argv: string[]): void, setEnv(name: string, value: string): void }} plan
   */
  prepare({ command, env }, plan) {
    const argv = command.tag === "argv" ? command.val : ["bash", "-c", command.val];
    plan.command(["nice", "-n", String(this.niceness), ...argv]);
    for (const { name, value } of env) plan.setEnv(name, value);
  }
}
