// What a failed test shows of the services' logs.
import type { Section } from "./documents.js";
import { messageOf } from "./error.js";
import type { Stack } from "./stack.js";

/** The excerpts of `neo-harness run`, for what came since `fromNow`. The errors are last. */
export function sections(stack: Stack): Promise<Section[]> {
  // The test's own failure matters more than this one.
  return stack.excerpts().catch((error: unknown) => [
    { title: "neo-harness", service: null, cause: null, text: `cannot read the logs: ${messageOf(error)}` },
  ]);
}

/** The same as one text for a terminal. It is empty if there is nothing to show. */
export async function excerptText(stack: Stack): Promise<string> {
  return (await sections(stack)).map(({ title, text }) => `--- ${title} ---\n${text}\n`).join("");
}
