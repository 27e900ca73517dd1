import { execFile } from "node:child_process";
import { binary } from "./binary.js";
import { Client, type ClientOptions } from "./client.js";
import { command, toArguments, type Flags } from "./command.js";
import type { RunInfo, ServiceInfo } from "./documents.js";
import { failure } from "./error.js";

/** What is known of a run, and the way to send it commands. */
export class Run {
  constructor(readonly info: RunInfo) {}

  service(name: string): ServiceInfo {
    const service = this.info.services.find((service) => service.name === name);
    if (service) return service;
    const names = this.info.services.map((service) => service.name).join(", ");
    throw failure("refused", `there is no service named ${JSON.stringify(name)}; the stack has ${names}`, name);
  }

  command<Document>(name: string, flags: Flags, ...operands: string[]): Promise<Document[]> {
    return command(name, { ...this.#which(), ...flags }, ...operands);
  }

  /** A further client of the run, which checks and stops nothing. */
  join(flags: Flags, onDeath?: ClientOptions["onDeath"]): Client {
    return new Client({ args: toArguments({ ...this.#which(), quiet: true, ...flags }), cwd: "/", env: undefined, onDeath });
  }

  /** The final check, on a run that goes on. Returns what is wrong. */
  async check(): Promise<string | undefined> {
    const { hasFailed, output } = await this.#testNothing({ quiet: true, staleOk: true });
    return hasFailed ? output : undefined;
  }

  /** Brings stale services up to date, and says so. Returns what is wrong. */
  async refresh(): Promise<string | undefined> {
    const { hasFailed, output } = await this.#testNothing({});
    if (hasFailed) return output;
    if (output !== "") console.error(output);
    const [now] = await this.command<RunInfo>("env", {});
    if (now) Object.assign(this.info, { env: now.env, services: now.services });
    return undefined;
  }

  #testNothing(flags: Flags): Promise<{ hasFailed: boolean; output: string }> {
    const args = ["exec", ...toArguments({ ...this.#which(), ...flags }), "--", "/bin/sh", "-c", ":"];
    return new Promise((resolve) => {
      const env = { ...process.env, NO_COLOR: "1", GITHUB_ACTIONS: undefined, GITHUB_STEP_SUMMARY: undefined };
      execFile(binary(), args, { env }, (error, _, stderr) => {
        resolve({ hasFailed: error !== null, output: stderr.trim() || (error?.message ?? "") });
      });
    });
  }

  /** A command that changes a service. A start may give it another port. */
  async control(name: string, flags: Flags, ...operands: string[]): Promise<void> {
    const [answer] = await this.command<Pick<RunInfo, "services">>(name, flags, ...operands);
    if (answer) this.info.services = answer.services;
  }

  #which(): Flags {
    return { run: this.info.run, stateDir: this.info.env.NEO_HARNESS_STATE_DIR };
  }
}
