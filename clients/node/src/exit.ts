// What can be settled only as the process exits, when its status tells whether the tests have passed.
import { rmSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

const listeners: ((hasFailed: boolean) => void)[] = [];

/** Calls `listener` if the process ends by itself. */
export function atExit(listener: (hasFailed: boolean) => void): void {
  const tell = (status: number) => listeners.forEach((listener) => listener(Boolean(status || process.exitCode)));
  // A runner may set the status in a listener of its own, so ours is added as late as it can be.
  if (listeners.length === 0) process.once("beforeExit", () => setImmediate(() => process.once("exit", tell)));
  listeners.push(listener);
}

/** A runner's worker exits with 0 whatever its tests did, so there the logs stay. */
export function removeAfterPass(logs: string): void {
  if (process.send || !isMainThread) return;
  atExit((hasFailed) => {
    try {
      if (!hasFailed) rmSync(logs, { recursive: true, force: true });
    } catch {
      // Newer logs push them out in time.
    }
  });
}
