// A retry gets a new worker, and would turn a failure of the stack into a flaky pass.
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestInfo } from "@playwright/test";

function noteOf({ project, testId }: TestInfo): string {
  return join(project.outputDir, `.neo-harness-${testId}`);
}

/** Makes an attempt's error count, even in a test that is expected to fail, and fails its retries too. */
export function failForGood(attempt: TestInfo, message: string): void {
  attempt.expectedStatus = "passed";
  mkdirSync(attempt.project.outputDir, { recursive: true });
  writeFileSync(noteOf(attempt), message);
}

export function repeatEarlierFailure(attempt: TestInfo): void {
  const note = noteOf(attempt);
  // An editor keeps `outputDir` from one run to the next.
  if (attempt.retry === 0) rmSync(note, { force: true });
  if (!existsSync(note)) return;
  attempt.expectedStatus = "passed";
  throw new Error(`the stack failed in an earlier attempt: ${readFileSync(note, "utf8")}`);
}
