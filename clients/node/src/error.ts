import type { Failure } from "./documents.js";

/** A failure of the stack or of a request. Its fields are those of the first of `errors`. */
export class HarnessError extends Error implements Failure {
  override readonly name = "HarnessError";
  readonly service: string | null;
  readonly kind: string;
  readonly logTail: readonly string[];
  readonly log: string | null;
  declare readonly errors: readonly Failure[];

  constructor(errors: readonly Failure[]) {
    super(errors.map((error) => error.message).join("\n"));
    this.service = errors[0]?.service ?? null;
    this.kind = errors[0]?.kind ?? "setup";
    this.logTail = errors[0]?.logTail ?? [];
    this.log = errors[0]?.log ?? null;
    // Not enumerable, or Node.js would print every message twice.
    Object.defineProperty(this, "errors", { value: errors });
  }
}

/** An error that this module finds by itself. */
export function failure(kind: string, message: string, service: string | null = null): HarnessError {
  return new HarnessError([{ service, kind, message, logTail: [], log: null }]);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
