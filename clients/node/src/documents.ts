// The JSON that the command prints, as far as this module reads it.

/** One thing that went wrong. */
export interface Failure {
  /** The service concerned, or null for the run as a whole. */
  readonly service: string | null;
  /** Such as `not_ready`, `died`, `timeout` or `refused`. */
  readonly kind: string;
  /** The whole explanation, with the end of the log. */
  readonly message: string;
  /** The last lines of the service's log. */
  readonly logTail: readonly string[];
  /** The path of that log. */
  readonly log: string | null;
}

export interface ServiceInfo {
  name: string;
  state: string;
  port: number | null;
  ports: Record<string, number>;
  url: string | null;
  log: string | null;
}

export interface RunInfo {
  run: string;
  attached: boolean;
  refreshed?: string[];
  env: Record<string, string>;
  services: ServiceInfo[];
}

export interface Verdict {
  ok: boolean;
  errors: Failure[];
  logs: string | null;
}

export interface LogLine {
  line: string;
}

/** A part of what a failed test shows. */
export interface Section {
  title: string;
  /** Null if several share it. */
  service: string | null;
  /** The one line that best names its errors. */
  cause: string | null;
  text: string;
}

export type ClientEvent =
  | ({ event: "ready" } & RunInfo)
  | { event: "died"; error: Failure }
  | ({ event: "ended" } & Verdict);
