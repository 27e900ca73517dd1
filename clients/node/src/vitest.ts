import { join } from "node:path";
import { configFile, toPath } from "./config-file.js";
import { messageOf } from "./error.js";
import { startForRunner, type RunnerStack } from "./runner.js";
import type { StartOptions } from "./stack.js";
import { reportAfterTests, type ReportingProject } from "./vitest-report.js";

/** What this needs of Vitest's `TestProject`. */
export interface Project extends ReportingProject {
  config: { root: string; globalSetup: string | string[]; setupFiles: string[]; env?: object; browser?: { enabled?: boolean } };
  vitest: { projects: Project[]; config: { root: string; watch: boolean; globalSetup: string | string[] } };
  isRootProject(): boolean;
  onTestsRerun(listener: () => Promise<void>): void;
}

export type GlobalSetup = (project: Project) => Promise<() => Promise<void>>;

type SharedStack = RunnerStack & { users: number; afterRefresh: (() => void)[] };

const HOOKS = join(__dirname, "vitest-hooks.mjs");

/** Each project calls the setup, and those with the same config file and options share a stack. */
const started = new Map<string, SharedStack>();

/** A `globalSetup` with options. Paths count from the project's root, or else from Vitest's. */
export function createGlobalSetup(options: StartOptions = {}): GlobalSetup {
  return async (project) => {
    const roots = options.cwd === undefined ? [project.config.root, project.vitest.config.root] : [toPath(options.cwd)];
    const cwd = roots.find((root) => configFile(root, options.config)) ?? project.config.root;
    const key = JSON.stringify({ ...options, config: configFile(cwd, options.config) ?? cwd });
    const running = started.get(key) ?? (await startFor(project, { cwd, ...options }));
    started.set(key, running);
    running.users++;

    // Projects with stacks of their own overwrite each other in process.env.
    const ownVariables = project.config.env;
    const giveVariables = () => (project.config.env = { ...running.variables, ...ownVariables });
    giveVariables();
    running.afterRefresh.push(giveVariables);
    for (const { config } of project.isRootProject() ? project.vitest.projects : [project]) {
      // A browser cannot run the command.
      if (config.browser?.enabled || config.setupFiles.includes(HOOKS)) continue;
      config.setupFiles = [HOOKS, ...config.setupFiles];
    }

    return async () => {
      if (--running.users > 0 || !started.delete(key)) return;
      try {
        await running.stop(Boolean(process.exitCode));
      } catch (error) {
        // Vitest would print what a teardown throws, and still exit with 0.
        console.error(`neo-harness: ${messageOf(error)}`);
        process.exitCode ||= 1;
      }
    };
  };
}

export const globalSetup: GlobalSetup = createGlobalSetup();
export default globalSetup;

async function startFor(project: Project, options: StartOptions): Promise<SharedStack> {
  const { watch } = project.vitest.config;
  const mode = onlyLists(project) ? ["--idle"] : watch ? ["--watch"] : [];
  const own = await startForRunner({ ...options, args: [...(options.args ?? []), ...mode] });
  const running: SharedStack = { ...own, users: 0, afterRefresh: [] };
  let refusal: string | undefined;
  project.onTestsRerun(async () => {
    refusal = await running.refresh();
    for (const listener of running.afterRefresh) listener();
  });
  // The stack itself must outlast the other global teardowns.
  reportAfterTests(project, watch ? () => Promise.resolve(refusal) : running.check);
  return running;
}

/** `vitest list` runs every global setup, and another one may need the services. */
function onlyLists({ config, vitest }: Project): boolean {
  const setups = [vitest, ...vitest.projects].flatMap(({ config }) => config.globalSetup);
  return process.argv[2] === "list" && new Set(setups.concat(config.globalSetup)).size === 1;
}
