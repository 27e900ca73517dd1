import { join } from "node:path";
import { startForRunner, type RunnerStack } from "./runner.js";
import type { StartOptions } from "./stack.js";

/** What this needs of Vitest's `TestProject`. */
export interface Project {
  config: { root: string; setupFiles: string[]; env?: object; browser?: { enabled?: boolean } };
  vitest: { projects: Project[] };
  isRootProject(): boolean;
}

export type GlobalSetup = (project: Project) => Promise<() => Promise<void>>;

const HOOKS = join(__dirname, "vitest-hooks.mjs");

/** Projects that inherit the root's `globalSetup` each call it, and are to share a stack. */
const started = new Map<string, RunnerStack>();

/** A `globalSetup` with options. Paths count from Vitest's root. */
export function createGlobalSetup(options: StartOptions = {}): GlobalSetup {
  return async (project) => {
    const rooted = { cwd: project.config.root, ...options };
    const key = JSON.stringify(rooted);
    const running = started.get(key) ?? (await startForRunner(rooted));
    started.set(key, running);

    // Projects with stacks of their own overwrite each other in process.env.
    project.config.env = { ...running.variables, ...project.config.env };
    for (const { config } of project.isRootProject() ? project.vitest.projects : [project]) {
      // A browser cannot run the command.
      if (config.browser?.enabled || config.setupFiles.includes(HOOKS)) continue;
      config.setupFiles = [HOOKS, ...config.setupFiles];
    }

    return async () => {
      if (!started.delete(key)) return;
      try {
        await running.stop(Boolean(process.exitCode));
      } catch (error) {
        // Vitest would print what a teardown throws, and still exit with 0.
        console.error(`neo-harness: ${error instanceof Error ? error.message : String(error)}`);
        process.exitCode ||= 1;
      }
    };
  };
}

export const globalSetup: GlobalSetup = createGlobalSetup();
export default globalSetup;
