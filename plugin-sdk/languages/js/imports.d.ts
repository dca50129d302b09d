// The host's interfaces, for type checkers. Each has the functions that the WIT gives it, in camel case.
declare module "heddle:plugin/*" {
  const functions: Record<string, (...args: any[]) => any>;
  export default functions;
}
