import probes from "heddle:plugin/probes@1.0.0";

export default class Policy {
  static version = "0.1.0";
  static summary = "Takes a node out while a file exists";

  /** @param {import("./build/heddle.js").Settings} settings */
  constructor(settings) {
    this.file = settings.text("file", "/etc/heddle/maintenance");
    settings.need(`read:${this.file}`);
  }

  check() {
    try {
      const reason = probes.readFile(this.file);
      return reason === null ? { tag: "healthy" } : { tag: "unhealthy", val: `in maintenance: ${reason}` };
    } catch (cause) {
      return { tag: "unhealthy", val: String(cause) };
    }
  }
}
