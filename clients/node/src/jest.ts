import { writeSync } from "node:fs";
import { messageOf } from "./error.js";
import { startForRunner, type RunnerStack } from "./runner.js";
import type { StartOptions } from "./stack.js";

export type GlobalSetup = (globalConfig: unknown, projectConfig: { rootDir: string }) => Promise<void>;

let running: RunnerStack | undefined;

/** A `globalSetup` with options, to go beside the preset. Paths count from Jest's `rootDir`. */
export function createGlobalSetup(options: StartOptions = {}): GlobalSetup {
  return async (_, { rootDir }) => {
    // A project's own `globalTeardown` takes the place of ours.
    process.once("beforeExit", stopLate).once("exit", refuseUncheckedPass);
    running ??= await startForRunner({ cwd: rootDir, ...options });
  };
}

export const globalSetup: GlobalSetup = createGlobalSetup();
export default globalSetup;

/** Checks the stack and stops it. A `globalTeardown` of your own should end with this. */
export async function globalTeardown(): Promise<void> {
  const stopped = running?.stop();
  running = undefined;
  process.off("beforeExit", stopLate).off("exit", refuseUncheckedPass);
  await stopped;
}

function stopLate(): void {
  globalTeardown().catch((error: unknown) => {
    console.error(`neo-harness: ${messageOf(error)}`);
    process.exitCode ||= 1;
  });
}

/** `--forceExit` leaves no time for `stopLate`. */
function refuseUncheckedPass(status: number): void {
  if (!running || status !== 0) return;
  // Jest has muted process.stderr by now.
  writeSync(2, 'neo-harness: Jest exited before the stack was checked; call globalTeardown() of "neo-harness/jest" in your own\n');
  process.exitCode ||= 1;
}
