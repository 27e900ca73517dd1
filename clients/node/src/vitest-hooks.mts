// The setup file that the global setup adds: a failed test's output gains what the services wrote during it.
import { beforeEach } from "vitest";
import { sections } from "./runner.js";
import { connect } from "./stack.js";

const stack = await connect();

beforeEach(({ onTestFailed }) => {
  const duringTest = stack.fromNow();
  onTestFailed(async () => {
    for (const { title, text } of await sections(duringTest)) console.error("%s", `--- ${title} ---\n${text}`);
  });
});
