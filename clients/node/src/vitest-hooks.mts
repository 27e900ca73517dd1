// The setup file that the global setup adds: a failed test's output gains what the services wrote during it.
import { beforeEach } from "vitest";
import { excerptText } from "./excerpts.js";
import { connect } from "./stack.js";

const stack = await connect();

beforeEach(({ onTestFailed }) => {
  const duringTest = stack.fromNow();
  onTestFailed(async () => {
    const text = await excerptText(duringTest);
    if (text !== "") console.error("%s", text);
  });
});
