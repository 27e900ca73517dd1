export type { Failure } from "./documents.js";
export { HarnessError } from "./error.js";
export { Service, type KillOptions, type LogOptions, type WaitOptions } from "./service.js";
export { connect, Stack, start, type StartOptions, type StopOptions } from "./stack.js";
