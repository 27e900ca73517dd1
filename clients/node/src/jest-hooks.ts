// The preset's setup file: a failed test's report gains what the services wrote during it.
import { afterEach, beforeEach } from "@jest/globals";
import { excerptText } from "./excerpts.js";
import { connect, type Stack } from "./stack.js";

/** The project's `testTimeout` is meant for its tests. */
const HOOK_TIMEOUT = 60_000;

let stack: Stack | undefined;
let duringTest: Stack | undefined;

beforeEach(async () => {
  stack ??= await connect();
  duringTest = stack.fromNow();
}, HOOK_TIMEOUT);

afterEach(async () => {
  const errors = errorsOfCurrentTest();
  if (!duringTest || errors.length === 0) return;
  const text = await excerptText(duringTest);
  // As the test's last error, it is printed below the assertion and gets into every report.
  if (text !== "") errors.push(Object.assign(new Error(text), { stack: text }));
}, HOOK_TIMEOUT);

/** Jest tells this only to a test environment, and the project's choice of that must stay its own. */
function errorsOfCurrentTest(): unknown[] {
  const key = Object.getOwnPropertySymbols(globalThis).find(({ description }) => description === "JEST_STATE_SYMBOL");
  const state = key && (Reflect.get(globalThis, key) as { currentlyRunningTest?: { errors: unknown[] } | null });
  return state?.currentlyRunningTest?.errors ?? [];
}
