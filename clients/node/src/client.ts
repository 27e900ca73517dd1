import { spawn, type ChildProcessByStdio } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { binary } from "./binary.js";
import type { ClientEvent, RunInfo, Verdict } from "./documents.js";
import { failure, HarnessError } from "./error.js";

export interface ClientOptions {
  args: string[];
  cwd: string | URL | undefined;
  env: Record<string, string | undefined> | undefined;
  onDeath: ((error: HarnessError) => void) | undefined;
}

/** The `neo-harness client` process, which holds a run for as long as this process lives. */
export class Client {
  readonly ready: Promise<RunInfo>;
  readonly #ended: Promise<Verdict>;
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;

  constructor({ args, cwd, env, onDeath }: ClientOptions) {
    // Node.js would blame the binary.
    if (cwd !== undefined && !existsSync(cwd)) throw failure("usage", `cwd ${String(cwd)} does not exist`);
    // Detached, so that Ctrl-C reaches the test runner alone, whose teardown still needs the stack.
    const child = spawn(binary(), ["client", `--owner-pid=${process.pid}`, ...args], {
      cwd,
      env: { ...process.env, ...env },
      detached: true,
      stdio: ["pipe", "pipe", "inherit"],
    });
    this.#child = child;
    // A write fails if the client has ended, and the verdict then says why.
    child.stdin.on("error", () => undefined);

    let onReady: (run: RunInfo) => void;
    const ready = new Promise<RunInfo>((resolve) => (onReady = resolve));
    this.#ended = new Promise((resolve) => {
      let verdict: Verdict | undefined;
      const lost = (message: string): Verdict => ({ ok: false, errors: [...failure("setup", message).errors], logs: null });
      onLines(child.stdout, (line) => {
        const event = JSON.parse(line) as ClientEvent;
        if (event.event === "ready") onReady(event);
        else if (event.event === "died") onDeath?.(new HarnessError([event.error]));
        else if (event.event === "ended") verdict = event;
      });
      child.on("error", (error) => resolve(lost(`cannot run neo-harness: ${error.message}`)));
      child.on("close", (status, signal) => {
        resolve(verdict ?? lost(`neo-harness ended with ${signal ?? `status ${status}`} and gave no verdict`));
      });
    });
    this.ready = Promise.race([ready, this.#ended.then(({ errors }) => Promise.reject(new HarnessError(errors)))]);
  }

  /** Whether the client keeps this process from exiting. */
  keepAlive(keep: boolean): void {
    for (const handle of [this.#child, this.#child.stdin as Socket, this.#child.stdout as Socket]) {
      if (keep) handle.ref();
      else handle.unref();
    }
  }

  /** Returns where the logs are, once all that the client started is gone. */
  async end(keepLogs: boolean): Promise<string | null> {
    this.keepAlive(true);
    this.#child.stdin.end(keepLogs ? "failed\n" : "passed\n");
    const { ok, errors, logs } = await this.#ended;
    if (!ok) throw new HarnessError(errors);
    return logs;
  }
}

/** Not readline, which in newer versions also splits at U+2028, a character that JSON leaves as it is. */
function onLines(stream: Readable, listener: (line: string) => void): void {
  let unfinished = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (unfinished + chunk).split("\n");
    unfinished = lines.pop() ?? "";
    lines.forEach(listener);
  });
}
