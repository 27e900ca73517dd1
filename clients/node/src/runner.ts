// What Playwright, Vitest and Jest have in common.
import type { HarnessError } from "./error.js";
import { atExit } from "./exit.js";
import { RUN_VARIABLE, start, type Stack, type StartOptions } from "./stack.js";

export interface RunnerStack {
  stack: Stack;
  variables: Record<string, string>;
  /** What would fail `stop`, if it came now. */
  check(): Promise<string | undefined>;
  /** Before the tests run again. Returns what is wrong, and updates `variables`. */
  refresh(): Promise<string | undefined>;
  /** Without `failed`, the exit status of this process tells. */
  stop(failed?: boolean): Promise<void>;
}

/** Starts a stack and exports its variables, which the runner's workers inherit. */
export async function startForRunner(options: StartOptions): Promise<RunnerStack> {
  // The whole explanation comes at the end, which in watch mode is far away.
  const { onDeath = (error: HarnessError) => console.error(`neo-harness: ${error.message.split("\n", 1).join()}`) } = options;
  const deaths: string[] = [];
  const stack = await start({
    ...options,
    onDeath(error) {
      deaths.push(error.message);
      onDeath(error);
    },
  });
  const variables = { ...stack.env, [RUN_VARIABLE]: stack.run };
  const restore = setVariables(variables);
  return {
    stack,
    variables,
    async check() {
      const problem = await stack.link.check();
      return deaths.length > 0 ? deaths.join("\n") : problem;
    },
    async refresh() {
      const problem = await stack.link.refresh();
      Object.assign(variables, stack.env);
      setVariables(variables);
      return problem;
    },
    async stop(failed) {
      setVariables(restore);
      const logs = await stack.stop({ keepLogs: failed });
      const tell = (hasFailed: boolean) => {
        if (hasFailed && logs !== null) console.error(`neo-harness: the services' logs are in ${logs}`);
      };
      if (failed === undefined) atExit(tell);
      else tell(failed);
    },
  };
}

type Variables = Record<string, string | undefined>;

/** Returns the earlier values. */
function setVariables(variables: Variables): Variables {
  const earlier: Variables = {};
  for (const [name, value] of Object.entries(variables)) {
    earlier[name] = process.env[name];
    if (value === undefined) Reflect.deleteProperty(process.env, name);
    else process.env[name] = value;
  }
  return earlier;
}
