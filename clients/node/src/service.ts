import { statSync } from "node:fs";
import type { Flags } from "./command.js";
import type { LogLine, ServiceInfo } from "./documents.js";
import { failure } from "./error.js";
import type { Run } from "./run.js";

export interface KillOptions {
  /** SIGKILL comes first, as in a crash. */
  kill?: boolean | undefined;
}

export interface LogOptions {
  /** Leaves out older lines: a time, milliseconds since 1970, or a duration ago such as `"5s"`. */
  since?: Date | number | string | undefined;
}

export interface WaitOptions extends LogOptions {
  /** In milliseconds, or a duration such as `"2m"`. The default is 30 s. */
  timeout?: number | string | undefined;
}

/** How much of a log a test's report shows. */
const REPORT_BYTES = 256 * 1024;

/** One service of a stack. Each method returns when the thing is done, or throws a `HarnessError`. */
export class Service {
  readonly name: string;
  readonly #run: Run;
  readonly #offset: number;

  /** @internal */
  constructor(run: Run, name: string, offset: number) {
    this.name = run.service(name).name;
    this.#run = run;
    this.#offset = offset;
  }

  /** Throws if the service has no port. */
  get port(): number {
    return this.#run.service(this.name).port ?? this.#noPort();
  }

  /** `http://localhost:PORT`. Throws if the service has no port. */
  get url(): string {
    return this.#run.service(this.name).url ?? this.#noPort();
  }

  /** Its further ports, by label. */
  get ports(): Readonly<Record<string, number>> {
    return this.#run.service(this.name).ports;
  }

  /** Starts it and what it needs, and waits until it is ready. */
  start(): Promise<void> {
    return this.#run.control("start", {}, this.name);
  }

  /** Waits until its whole tree is gone. */
  stop({ kill }: KillOptions = {}): Promise<void> {
    return this.#run.control("stop", { kill: kill || undefined }, this.name);
  }

  restart({ kill }: KillOptions = {}): Promise<void> {
    return this.#run.control("restart", { kill: kill || undefined }, this.name);
  }

  /** Puts its seeded data back, and restarts the running services that come after it. */
  reset({ keepDependents }: { keepDependents?: boolean | undefined } = {}): Promise<void> {
    // All of a session's tests get the same data, whatever is edited meanwhile.
    return this.#run.control("reset", { keepDependents: keepDependents || undefined, staleOk: true }, this.name);
  }

  /** Freezes its whole tree, as in a hang. */
  pause(): Promise<void> {
    return this.#run.control("pause", {}, this.name);
  }

  resume(): Promise<void> {
    return this.#run.control("resume", {}, this.name);
  }

  /** It is down while `block` runs, and ready again afterwards, even if this process is killed. */
  whileStopped<Result>(block: () => Result | Promise<Result>, options: KillOptions = {}): Promise<Result> {
    return this.#between(() => this.stop(options), block, () => this.start());
  }

  /** It hangs while `block` runs, and goes on afterwards, even if this process is killed. */
  whilePaused<Result>(block: () => Result | Promise<Result>): Promise<Result> {
    return this.#between(() => this.pause(), block, () => this.resume());
  }

  /** Signals the program alone, as in `signal("SIGHUP")`. */
  signal(signal: string | number): Promise<void> {
    return this.#run.control("signal", {}, this.name, String(signal));
  }

  /** What it has written, as plain text. */
  async log({ since }: LogOptions = {}): Promise<string> {
    return this.#read(this.#from(since));
  }

  /** Waits for a line of its current start that matches, and returns it. A string is a regular expression too. */
  async waitForLog(pattern: RegExp | string, { since, timeout }: WaitOptions = {}): Promise<string> {
    const flags = {
      until: typeof pattern === "string" ? pattern : (pattern.ignoreCase ? "(?i)" : "") + pattern.source,
      timeout: typeof timeout === "number" ? `${Math.ceil(timeout)}ms` : timeout,
      ...this.#from(since),
    };
    const [found] = await this.#run.command<LogLine>("logs", flags, this.name);
    return found?.line ?? "";
  }

  /** @internal The end of `log()`, for a failed test's report. */
  async recentLog(): Promise<string> {
    const offset = Math.max(this.#offset, logSize(this.#run.service(this.name)) - REPORT_BYTES);
    const skipped = offset > this.#offset ? `… ${offset - this.#offset} earlier bytes are left out\n` : "";
    return skipped + (await this.#read({ offset }));
  }

  async #between<Result>(begin: () => Promise<void>, block: () => Result | Promise<Result>, end: () => Promise<void>): Promise<Result> {
    const client = this.#run.join({ restore: this.name });
    await client.ready;
    // A block that never ends must not hold the process.
    client.keepAlive(false);
    try {
      await begin();
      try {
        return await block();
      } finally {
        await end();
      }
    } finally {
      // A death is for the stack's own verdict.
      await client.end(false).catch(() => undefined);
    }
  }

  async #read(flags: Flags): Promise<string> {
    const lines = await this.#run.command<LogLine>("logs", flags, this.name);
    return lines.map(({ line }) => `${line}\n`).join("");
  }

  #from(since: LogOptions["since"]): Flags {
    if (since === undefined) return { offset: this.#offset };
    return { since: typeof since === "string" ? since : new Date(since).toISOString() };
  }

  #noPort(): never {
    throw failure("refused", `${this.name} has no port`, this.name);
  }
}

/** A place in a log is its size, so fake timers do no harm. There is no file before the first output. */
export function logSize({ log }: Pick<ServiceInfo, "log">): number {
  return log === null ? 0 : (statSync(log, { throwIfNoEntry: false })?.size ?? 0);
}
