export default class Policy {
  static version = "0.1.0";
  static summary = "Serves the application that wants least first";

  /**
   * Lower keys go first. There are `rankQueue` and `rankNode` too.
   * @param {{ pendingMemoryMb: bigint, sequence: bigint }} standing
   */
  rankApp(standing) {
    return [standing.pendingMemoryMb, standing.sequence];
  }
}
