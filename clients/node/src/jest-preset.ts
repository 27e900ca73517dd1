// What Jest loads for `preset: "neo-harness/jest"`.
import { join } from "node:path";

export = {
  globalSetup: join(__dirname, "jest.js"),
  globalTeardown: join(__dirname, "jest-teardown.js"),
  setupFilesAfterEnv: [join(__dirname, "jest-hooks.js")],
};
