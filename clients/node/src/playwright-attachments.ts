// A failed test's attachments. Playwright's terminal prints the start of each, and its HTML report has them whole.
import type { TestInfo } from "@playwright/test";
import { sections } from "./excerpts.js";
import type { Stack } from "./stack.js";

/** So many characters are printed. */
const PRINTED = 300;
/** To a browser this is plain text too, but the terminal prints only a type that begins with `text/`. */
const UNPRINTED_TEXT = "Text/plain";

export async function attachLogs(testInfo: TestInfo, stack: Stack): Promise<void> {
  const excerpts = await sections(stack);
  const read = stack.services.map(async (service) => [service.name, await service.recentLog().catch(() => "")] as const);
  const logs = new Map(await Promise.all(read));
  for (const { title, service, cause, text } of excerpts.reverse()) {
    const excerpt = `${text}\n`;
    const log = (service !== null && logs.get(service)) || excerpt;
    if (service !== null) logs.delete(service);
    // Python names its error below the frames.
    const lead = cause === null || text.slice(0, PRINTED).includes(cause) ? "" : `${cause}\n\n`;
    const rest = log === excerpt ? "" : `\n--- its output during the test ---\n${log}`;
    await testInfo.attach(title, { body: lead + excerpt + rest, contentType: "text/plain" });
  }
  for (const [service, body] of logs) {
    if (body !== "") await testInfo.attach(`neo-harness ${service}`, { body, contentType: UNPRINTED_TEXT });
  }
}
