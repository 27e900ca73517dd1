// What Playwright and Vitest have in common.
import { RUN_VARIABLE, start, type Stack, type StartOptions } from "./stack.js";

export interface RunnerStack {
  stack: Stack;
  variables: Record<string, string>;
  stop(failed: boolean): Promise<void>;
}

/** Starts a stack and exports its variables, which the runner's workers inherit. */
export async function startForRunner(options: StartOptions): Promise<RunnerStack> {
  const stack = await start({
    // The whole explanation comes at the end, which in watch mode is far away.
    onDeath: (error) => console.error(`neo-harness: ${error.message.split("\n", 1).join()}`),
    ...options,
  });
  const variables = { ...stack.env, [RUN_VARIABLE]: stack.run };
  const restore = setVariables(variables);
  return {
    stack,
    variables,
    async stop(failed) {
      setVariables(restore);
      const logs = await stack.stop({ keepLogs: failed });
      if (failed && logs !== null) console.error(`neo-harness: the services' logs are in ${logs}`);
    },
  };
}

/** For a failed test's report: a title and a text for each service that has written since `fromNow`. */
export async function sections(stack: Stack): Promise<{ title: string; text: string }[]> {
  const all = stack.services.map(async (service) => ({
    title: `neo-harness ${service.name}`,
    // The test's own failure matters more than this one.
    text: await service.excerpt().catch((error: unknown) => `cannot read the log: ${String(error)}\n`),
  }));
  return (await Promise.all(all)).filter(({ text }) => text !== "");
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
