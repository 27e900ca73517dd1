// What can be settled only as the process exits, when its status tells whether the tests have passed.
import { rmSync } from "node:fs";
import { isMainThread } from "node:worker_threads";

const doubtful = new Set<string>();

/** A runner's worker exits with 0 whatever its tests did, so there the logs stay. */
export function removeAfterPass(logs: string): void {
  if (process.send || !isMainThread) return;
  // A runner may set the status in a listener of its own, so ours is added as late as it can be.
  if (doubtful.size === 0) process.once("beforeExit", () => setImmediate(() => process.once("exit", remove)));
  doubtful.add(logs);
}

function remove(status: number): void {
  if (status || process.exitCode) return;
  try {
    for (const logs of doubtful) rmSync(logs, { recursive: true, force: true });
  } catch {
    // Newer logs push them out in time.
  }
}
