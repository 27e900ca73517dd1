// Playwright's JUnit report leaves out errors that are part of no test, and a global setup cannot add a reporter.
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import type { FullConfig } from "@playwright/test";

/** The file in which Playwright's processes note the failures that its own process adds as it exits. */
const NOTES_VARIABLE = "NEO_HARNESS_PLAYWRIGHT_NOTES";

interface Note {
  reports: string[];
  message: string;
}

/** Call it as the module loads, which in Playwright's own process is before any worker starts. */
export function amendJUnitAtExit(): void {
  if (process.env.TEST_WORKER_INDEX !== undefined) return;
  const notes = (process.env[NOTES_VARIABLE] = join(tmpdir(), `neo-harness-${randomUUID()}`));
  process.once("exit", () => {
    if (!existsSync(notes)) return;
    const lines = readFileSync(notes, "utf8").split("\n").slice(0, -1);
    rmSync(notes);
    for (const { reports, message } of lines.map((line) => JSON.parse(line) as Note)) {
      for (const report of reports.filter(existsSync)) writeFileSync(report, withFailure(readFileSync(report, "utf8"), message));
    }
  });
}

export function noteForJUnit(config: FullConfig, message: string): void {
  const notes = process.env[NOTES_VARIABLE];
  const note: Note = { reports: reportFiles(config), message };
  if (notes && note.reports.length > 0) appendFileSync(notes, `${JSON.stringify(note)}\n`, { mode: 0o600 });
}

/** By the documented rules of the reporter. */
function reportFiles({ reporter, configFile }: FullConfig): string[] {
  const { PLAYWRIGHT_JUNIT_OUTPUT_FILE: file, PLAYWRIGHT_JUNIT_OUTPUT_DIR: dir, PLAYWRIGHT_JUNIT_OUTPUT_NAME: name } = process.env;
  const base = configFile ? dirname(configFile) : ".";
  return reporter.flatMap(([kind, options]) => {
    const { outputFile } = (options ?? {}) as { outputFile?: string };
    if (kind !== "junit") return [];
    if (file) return resolve(file);
    if (outputFile) return resolve(base, outputFile);
    return name ? resolve(dir || base, name) : [];
  });
}

function withFailure(xml: string, message: string): string {
  const text = message.replace(/[^\t\n -\ufffd]/g, "").replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
  const suite = `<testsuite name="neo-harness" tests="1" failures="1" skipped="0" time="0" errors="0">
<testcase name="stack" classname="neo-harness" time="0">
<failure message="${text.split("\n", 1).join()}" type="HarnessError">${text}</failure>
</testcase>
</testsuite>
`;
  const count = (tag: string) => tag.replace(/(?<= (?:tests|failures)=")\d+/g, (number) => String(Number(number) + 1));
  return xml.replace(/<testsuites [^>]*>/, count).replace(/<\/testsuites>\s*$/, (end) => suite + end);
}
