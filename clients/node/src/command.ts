import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { binary } from "./binary.js";
import type { Verdict } from "./documents.js";
import { failure, HarnessError } from "./error.js";

export type Flags = Record<string, string | number | boolean | URL | readonly string[] | undefined>;

/** `{ logDir: "a", only: ["b", "c"], x: false }` gives `--log-dir=a --only=b --only=c --no-x`. */
export function toArguments(flags: Flags): string[] {
  return Object.entries(flags).flatMap(([key, value]) => {
    const name = key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (value === undefined) return [];
    if (typeof value === "boolean") return [value ? `--${name}` : `--no-${name}`];
    return [value].flat().map((item) => `--${name}=${item instanceof URL ? fileURLToPath(item) : String(item)}`);
  });
}

/** Runs a command that ends by itself, and returns the documents that it printed. The first operand is a service. */
export async function command<Document>(name: string, flags: Flags, ...operands: string[]): Promise<Document[]> {
  const path = binary();
  const args = [name, "--json", ...toArguments(flags), "--", ...operands];
  const [error, stdout] = await new Promise<[Error | null, string]>((resolve) => {
    execFile(path, args, { maxBuffer: Infinity }, (error, stdout) => resolve([error, stdout]));
  });
  // What follows the last newline is empty, or was cut short.
  const documents = stdout.split("\n").slice(0, -1).map((line): unknown => JSON.parse(line));
  if (!error) return documents as Document[];
  const errors = (documents.at(-1) as Partial<Verdict> | undefined)?.errors;
  const [service = null] = operands;
  if (!errors) throw failure("setup", error.message, service);
  throw new HarnessError(errors.map((error) => ({ ...error, service: error.service ?? service })));
}
