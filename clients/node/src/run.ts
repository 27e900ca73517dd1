import { command, type Flags } from "./command.js";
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
    const { run, env } = this.info;
    return command(name, { run, stateDir: env.NEO_HARNESS_STATE_DIR, ...flags }, ...operands);
  }

  /** A command that changes a service. A start may give it another port. */
  async control(name: string, flags: Flags, ...operands: string[]): Promise<void> {
    const [answer] = await this.command<Pick<RunInfo, "services">>(name, flags, ...operands);
    if (answer) this.info.services = answer.services;
  }
}
