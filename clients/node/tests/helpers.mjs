import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

/** The directory that has the package in its node_modules. */
export const root = fileURLToPath(new URL("..", import.meta.url));
export const bin = (name) => join(root, "node_modules/.bin", name);

/** Polls until `condition` holds. */
export async function until(condition, what = () => String(condition)) {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert(Date.now() < deadline, `timed out: ${what()}`);
    await sleep(10);
  }
}

/** A copy of a template with more files, and a state directory of its own. */
export class Project {
  constructor(files = {}, { template = "tests/project", parent = root } = {}) {
    this.dir = mkdtempSync(join(parent, "project "));
    this.state = join(this.dir, ".state");
    cpSync(join(root, template), this.dir, { recursive: true });
    for (const [name, text] of Object.entries(files)) this.write(name, text);
    // The options of `start`. A child that inherited NODE_TEST_CONTEXT would report to this test runner.
    this.options = { cwd: this.dir, env: { NEO_HARNESS_STATE_DIR: this.state, NODE_TEST_CONTEXT: undefined }, quiet: true };
  }

  write(name, text) {
    mkdirSync(dirname(join(this.dir, name)), { recursive: true });
    writeFileSync(join(this.dir, name), text);
  }

  read(name) {
    return readFileSync(join(this.dir, name), "utf8");
  }

  has(name) {
    return existsSync(join(this.dir, name));
  }

  /** Starts a command in a process group of its own, as a shell does. */
  spawn([program, ...args], env = {}) {
    const child = spawn(program, args, {
      cwd: this.dir,
      env: { ...process.env, ...this.options.env, NO_COLOR: "1", ...env },
      detached: true,
      // So that what a failed test leaves running cannot hold up the rest for long.
      timeout: 120_000,
      killSignal: "SIGKILL",
      stdio: ["ignore", "pipe", "pipe"],
    });
    child.output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (data) => (child.output += data));
    child.exited = once(child, "exit");
    child.closed = once(child, "close");
    child.prints = async (text) => {
      const missing = () => `no "${text}" in:\n${child.output}`;
      await until(() => child.output.includes(text) || child.stdout.closed, missing);
      assert(child.output.includes(text), missing());
    };
    return child;
  }

  /** Runs a command, checks its status, and returns its output. */
  async exits(expected, command, env) {
    const child = this.spawn(command, env);
    const [status, signal] = await child.closed;
    assert.equal(status ?? signal, expected, `${command.join(" ")} ended with ${status ?? signal}:\n${child.output}`);
    return child.output;
  }

  /** The pids of this project's processes, but for a test runner's workers. */
  processes() {
    return readdirSync("/proc").filter((pid) => {
      const environment = /^\d+$/.test(pid) ? readProc(pid, "environ") : "";
      return environment.includes(`=${this.state}\0`) && !environment.includes("NEO_HARNESS_NODE_RUN=");
    });
  }

  becomesEmpty() {
    const left = () => this.processes().map((pid) => readProc(pid, "cmdline").replaceAll("\0", " "));
    return until(() => this.processes().length === 0, () => `left running:\n${left().join("\n")}`);
  }

  keptLogs() {
    return readdirSync(this.state).filter((name) => name.startsWith("logs-"));
  }
}

/** Empty if the process has ended meanwhile. */
export function readProc(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

const talkers = ["worker", ...Array.from({ length: 10 }, (_, index) => `s${index}`)];

/** A stack of ten healthy services and a worker with one error, and the body of a test that makes them talk and fails. */
export const noisy = {
  config: talkers.map((name) => `[services.${name}]\ncommand = ["node", "talker.mjs", "${name}"]\nport = "auto"\n`).join(""),
  body: `for (const name of ${JSON.stringify(talkers)}) await fetch("http://127.0.0.1:" + process.env[name.toUpperCase() + "_PORT"]);
    expect(1).toBe(2);`,
  /** The worker's error must be on a screen of 50 lines, and the others must take at most 20. */
  check(output) {
    const lines = output.trimEnd().split("\n");
    assert.match(lines.slice(-50).join("\n"), /TypeError: the order has no price/, output);
    const healthy = lines.filter((line) => /\bs\d\b|without errors/.test(line) && !/^(ready|start)/.test(line));
    assert(healthy.length > 0 && healthy.length <= 20, output);
  },
};
