import assert from "node:assert/strict";
import { test } from "node:test";
import { bin, Project } from "../helpers.mjs";

// An error that is expected shows that the types are not `any`.
const source = `
import { HarnessError, start, type Service } from "neo-harness";
import globalSetup, { test } from "neo-harness/playwright";
import { createGlobalSetup } from "neo-harness/vitest";

export function declare() {
  test("types", async ({ stack, page }) => {
    await page.goto(stack.service("api").url);
    // @ts-expect-error
    stack.service(1);
  });
  // @ts-expect-error
  createGlobalSetup({ config: 1 });
}

async function main() {
  await using stack = await start({ config: "smoke.toml" });
  const api: Service = stack.service("api");
  // @ts-expect-error
  const port: string = api.port;
  const kind = await api.waitForLog(/never/, { timeout: 1 }).catch((error) => error instanceof HarnessError && error.kind);
  console.log(kind, typeof globalSetup);
}
main();
`;
const tsc = [bin("tsc"), "--strict", "--target", "es2022", "--types", "node"];

test("the types resolve from ESM and CommonJS, and `await using` stops the stack", async () => {
  const project = new Project({ "main.mts": source, "main.cts": source });
  await project.exits(0, [...tsc, "--module", "node16", "main.mts", "main.cts"]);
  for (const file of ["main.mjs", "main.cjs"]) {
    assert.match(await project.exits(0, ["node", file]), /timeout function/);
    assert.deepEqual(project.processes(), []);
  }
  assert.equal(project.keptLogs().length, 2);
});

for (const [module, resolution] of [["esnext", "bundler"], ["commonjs", "node10"]]) {
  test(`the types resolve with moduleResolution ${resolution}`, async () => {
    const options = ["--module", module, "--moduleResolution", resolution, "--noEmit", "--skipLibCheck"];
    await new Project({ "main.ts": source }).exits(0, [...tsc, ...options, "main.ts"]);
  });
}
