import { existsSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { test as base, type FullConfig } from "@playwright/test";
import { sections, startForRunner } from "./runner.js";
import { connect, RUN_VARIABLE, type Stack, type StartOptions } from "./stack.js";

export { expect } from "@playwright/test";

export type GlobalSetup = (config: FullConfig) => Promise<() => Promise<void>>;

/** A `globalSetup` with options. Paths count from Playwright's config file. */
export function createGlobalSetup(options: StartOptions = {}): GlobalSetup {
  return async (config) => {
    const { stop } = await startForRunner({ cwd: configDirectory(config), ...options });
    return () => stop(hasTestOutput(config));
  };
}

export const globalSetup: GlobalSetup = createGlobalSetup();
export default globalSetup;

/** Playwright's `test`, which attaches to a failed test what each service wrote during it. */
export const test = base.extend<{ stack: Stack }, { workerStack: Stack }>({
  workerStack: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
    async ({}, use, { config }) => {
      if (process.env[RUN_VARIABLE]) return use(await connect());
      const { stack, stop } = await startForRunner({ cwd: configDirectory(config) });
      await use(stack);
      await stop(hasTestOutput(config));
    },
    // The harness has time limits of its own, and explains them.
    { scope: "worker", auto: true, timeout: 0, box: true },
  ],
  stack: [
    async ({ workerStack }, use, testInfo) => {
      const stack = workerStack.fromNow();
      await use(stack);
      if (testInfo.status === testInfo.expectedStatus || testInfo.status === "skipped") return;
      testInfo.outputPath(); // Makes the directory that hasTestOutput looks for.
      for (const { title, text } of await sections(stack)) {
        await testInfo.attach(title, { body: text, contentType: "text/plain" });
      }
    },
    { auto: true, box: true },
  ],
});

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
