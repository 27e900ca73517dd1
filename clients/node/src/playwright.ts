import { existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { test as base, type FullConfig, type TestInfo } from "@playwright/test";
import { failure, HarnessError, messageOf } from "./error.js";
import { attachLogs } from "./playwright-attachments.js";
import { amendJUnitAtExit, noteForJUnit } from "./playwright-junit.js";
import { failForGood, repeatEarlierFailure } from "./playwright-retries.js";
import { startForRunner, type RunnerStack } from "./runner.js";
import { connect, RUN_VARIABLE, type Stack, type StartOptions } from "./stack.js";

export { expect } from "@playwright/test";

export type GlobalSetup = (config: FullConfig) => Promise<() => Promise<void>>;

amendJUnitAtExit();

/** Tells workers that the global setup may be long ago. */
const RERUN_VARIABLE = "NEO_HARNESS_NODE_RERUNS";

/** In a worker, the deaths that no test has failed for yet. */
const deaths: HarnessError[] = [];

/** A `globalSetup` with options. Paths count from Playwright's config file. */
export function createGlobalSetup(options: StartOptions = {}): GlobalSetup {
  return async (config) => {
    const args = [...(options.args ?? []), ...(willRerun() ? ["--watch"] : [])];
    const running = await startForRunner({ cwd: configDirectory(config), ...options, args }).catch(failRun(config));
    if (willRerun()) process.env[RERUN_VARIABLE] = "1";
    return () => stop(running, config);
  };
}

export const globalSetup: GlobalSetup = createGlobalSetup();
export default globalSetup;

/** Playwright's `test`, which attaches to a failed test what each service wrote during it. */
export const test = base.extend<{ stack: Stack }, { workerStack: Stack }>({
  workerStack: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use, { config }) => {
      if (process.env[RUN_VARIABLE]) return watch(await connectToFreshStack(), use);
      const onDeath = (error: HarnessError) => deaths.push(error);
      const running = await startForRunner({ cwd: configDirectory(config), onDeath }).catch(failRun(config));
      await use(running.stack);
      await stop(running, config);
    },
    // The harness has time limits of its own, and explains them.
    { scope: "worker", auto: true, timeout: 0, box: true },
  ],
  stack: [
    async ({ workerStack }, use, testInfo) => {
      repeatEarlierFailure(testInfo);
      const stack = workerStack.fromNow();
      await use(stack);
      const errors = deaths.splice(0).flatMap(({ errors }) => errors);
      if (errors.length === 0 && (testInfo.status === testInfo.expectedStatus || testInfo.status === "skipped")) return;
      testInfo.outputPath(); // Makes the directory that hasTestOutput looks for.
      await attachLogs(testInfo, stack);
      if (errors.length === 0) return;
      const death = new HarnessError(errors);
      failForGood(testInfo, death.message);
      throw death;
    },
    { auto: true, box: true },
  ],
});

/** In UI mode, watch mode and editors, one global setup serves many runs of the tests. */
function willRerun(): boolean {
  return Boolean(process.env.PWTEST_WATCH) || process.argv.some((word) => /^(--ui($|-)|test-server$)/.test(word));
}

/** Playwright has no hook for a rerun, but each has new workers. */
async function connectToFreshStack(): Promise<Stack> {
  const stack = await connect();
  if (!process.env[RERUN_VARIABLE]) return stack;
  const problem = await stack.link.refresh();
  if (problem !== undefined) throw failure("refused", problem);
  Object.assign(process.env, stack.env);
  return stack;
}

/** Hears of the deaths in the global setup's stack. One from before this worker is not its tests' fault. */
async function watch(stack: Stack, use: (stack: Stack) => Promise<void>): Promise<void> {
  const dead = new Set<string | null>(stack.link.info.services.filter(({ state }) => state === "died").map(({ name }) => name));
  const client = stack.link.join({}, (error) => dead.delete(error.service) || deaths.push(error));
  await client.ready;
  await use(stack);
  // The verdict is the global setup's.
  await client.end(false).catch(() => undefined);
}

function stop(running: RunnerStack, config: FullConfig): Promise<void> {
  return running.stop(hasTestOutput(config)).catch(failRun(config));
}

function failRun(config: FullConfig): (error: unknown) => never {
  return (error) => {
    // A worker starts as a part of its first test, and after a failed test it ends as a part of that.
    const attempt = currentAttempt();
    if (attempt) failForGood(attempt, messageOf(error));
    else noteForJUnit(config, messageOf(error));
    throw error;
  };
}

function currentAttempt(): TestInfo | undefined {
  try {
    return base.info();
  } catch {
    return undefined;
  }
}

function configDirectory({ configFile }: FullConfig): string | undefined {
  return configFile ? dirname(configFile) : undefined;
}

/** A teardown is not told the result, but a failed test leaves a directory in `outputDir`, which begins empty. */
function hasTestOutput({ projects }: FullConfig): boolean {
  return projects.some(
    ({ outputDir }) =>
      existsSync(outputDir) &&
      readdirSync(outputDir, { withFileTypes: true }).some((entry) => entry.isDirectory() && !entry.name.startsWith(".")),
  );
}
