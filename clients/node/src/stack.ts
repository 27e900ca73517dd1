/// <reference lib="esnext.disposable" preserve="true" />
import { basename } from "node:path";
import { Client } from "./client.js";
import { command, toArguments } from "./command.js";
import type { RunInfo, Section } from "./documents.js";
import { failure, type HarnessError } from "./error.js";
import { removeAfterPass } from "./exit.js";
import { Run } from "./run.js";
import { logSize, Service } from "./service.js";

export interface StartOptions {
  /** The default is the nearest smoke.toml. */
  config?: string | URL | undefined;
  /** Where relative paths and the search for smoke.toml begin. */
  cwd?: string | URL | undefined;
  /** Added to this process's variables, for the harness and the services. */
  env?: Record<string, string | undefined> | undefined;
  /** Starts only these services and what they need. */
  only?: readonly string[] | undefined;
  /** Whether the run gets a private network. The default is the config's. */
  isolate?: boolean | undefined;
  lane?: string | undefined;
  logDir?: string | URL | undefined;
  stateDir?: string | URL | undefined;
  /** Prints warnings to stderr, but no progress. */
  quiet?: boolean | undefined;
  /** Any other options of `neo-harness up`. */
  args?: readonly string[] | undefined;
  /** Called as soon as a service dies. `stop` throws all the same. */
  onDeath?: ((error: HarnessError) => void) | undefined;
}

export interface StopOptions {
  /** Whether the logs stay although the stack was well. By default they stay unless this process exits with 0. */
  keepLogs?: boolean | undefined;
}

/** Tells a runner's workers of its stack. NEO_HARNESS_RUN could be a shell's instead. */
export const RUN_VARIABLE = "NEO_HARNESS_NODE_RUN";

type End = (keepLogs: boolean | undefined) => Promise<string | null>;

/** Services that are ready. */
export class Stack implements AsyncDisposable {
  readonly #run: Run;
  readonly #end: End;
  readonly #offsets: ReadonlyMap<string, number>;

  /** @internal */
  constructor(run: Run, end: End, offsets: ReadonlyMap<string, number> = new Map()) {
    this.#run = run;
    this.#end = end;
    this.#offsets = offsets;
  }

  /** The run's id, for `--run`. */
  get run(): string {
    return this.#run.info.run;
  }

  /** Whether the run was live before, and so stays up after `stop`. */
  get attached(): boolean {
    return this.#run.info.attached;
  }

  /** A line for each stale service that `start` has brought up to date. */
  get refreshed(): readonly string[] {
    return this.#run.info.refreshed ?? [];
  }

  /** The variables that a test gets, such as `API_PORT`. */
  get env(): Readonly<Record<string, string>> {
    return this.#run.info.env;
  }

  get services(): Service[] {
    return this.#run.info.services.map(({ name }) => this.service(name));
  }

  service(name: string): Service {
    return new Service(this.#run, name, this.#offsets.get(name) ?? 0);
  }

  /** The same stack, whose `log` and `waitForLog` see only what is written from now on. */
  fromNow(): Stack {
    const offsets = this.#run.info.services.map((service) => [service.name, logSize(service)] as const);
    return new Stack(this.#run, this.#end, new Map(offsets));
  }

  /**
   * Checks the stack, stops it if `start` started it, and returns the directory of the logs if they remain.
   * Throws if a service died or no longer serves. A second call gives the same answer.
   */
  stop({ keepLogs }: StopOptions = {}): Promise<string | null> {
    return this.#end(keepLogs);
  }

  /** @internal What a test that began at `fromNow` shows if it fails. */
  async excerpts(): Promise<Section[]> {
    const excerpt = this.#run.info.services.map(({ name }) => `${name}=${this.#offsets.get(name) ?? 0}`);
    const [found] = excerpt.length > 0 ? await this.#run.command<{ sections: Section[] }>("logs", { excerpt }) : [];
    return found?.sections ?? [];
  }

  /** @internal */
  get link(): Run {
    return this.#run;
  }

  /** Keeps the logs, since a block does not tell whether it has thrown. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop({ keepLogs: true });
  }
}

const unstopped = new Set<End>();

/** A stack that nobody stops must neither hang the process nor hide a death, so a rejection is left unhandled. */
function stopAtExit(): void {
  for (const end of unstopped) void end(undefined);
}

/** Attaches to an enclosing or live run of the config, or else starts one that ends with this process. */
export async function start(options: StartOptions = {}): Promise<Stack> {
  const { cwd, env, onDeath, quiet, args = [], ...flags } = options;
  const client = new Client({ args: [...toArguments({ ...flags, quiet: quiet || undefined }), ...args], cwd, env, onDeath });
  const run = new Run(await client.ready);

  let ended: Promise<string | null> | undefined;
  const end: End = (keepLogs) => {
    unstopped.delete(end);
    if (unstopped.size === 0) process.off("beforeExit", stopAtExit);
    // A test runner's `after` hook is not told whether a test has failed.
    return (ended ??= client.end(keepLogs ?? true).then((logs) => {
      const isOurs = logs !== null && !run.info.attached && basename(logs) === `logs-${run.info.run}`;
      if (keepLogs === undefined && isOurs) removeAfterPass(logs);
      return logs;
    }));
  };
  if (unstopped.size === 0) process.on("beforeExit", stopAtExit);
  unstopped.add(end);
  client.keepAlive(false);
  return new Stack(run, end);
}

/** The stack of the runner's global setup, or else of the run that this process is in. Its `stop` does nothing. */
export async function connect(): Promise<Stack> {
  const run = process.env[RUN_VARIABLE] || process.env.NEO_HARNESS_RUN;
  const [info] = run ? await command<RunInfo>("env", { run }) : [];
  if (!info) {
    throw failure(
      "usage",
      "connect() found no stack\n" +
        "  next   run this under `neo-harness test`, or with the globalSetup of neo-harness/playwright, /vitest or /jest; or use start()",
    );
  }
  return new Stack(new Run(info), () => Promise.resolve(null));
}
