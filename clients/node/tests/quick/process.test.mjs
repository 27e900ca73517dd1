// How a stack ends with the process that started it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { bin, Project, until } from "../helpers.mjs";

const script = (body) => new Project({ "main.mjs": `import { start } from "neo-harness";\n${body}` });
const main = ["node", "main.mjs"];

test("a stack that nobody stops ends with the script", async () => {
  const project = script("await start();");
  await project.exits(0, main);
  assert.deepEqual(project.processes(), []);
  assert.deepEqual(project.keptLogs(), []);
});

test("a death fails a script that never stops its stack", async () => {
  const project = script('const stack = await start(); await fetch(stack.service("api").url + "/exit");');
  assert.match(await project.exits(1, main), /HarnessError: api .*\n[^]*got \/exit/);
});

for (const signal of ["SIGINT", "SIGKILL"]) {
  test(`${signal} to the script's process group leaves nothing`, async () => {
    const project = script('await start(); console.log("testing"); setInterval(() => {}, 1000);');
    const child = project.spawn(main);
    await child.prints("testing");
    assert(project.processes().length > 1);
    process.kill(-child.pid, signal);
    await project.becomesEmpty();
  });
}

for (const [hook, status] of [["after(() => stack.stop());", 1], ["after(() => stack.stop());", 0], ["", 1]]) {
  test(`node:test with ${hook || "no hook"} keeps ${status} logs when ${status} tests fail`, async () => {
    const project = script(`
      import { after, test } from "node:test";
      const stack = await start();
      ${hook}
      test("it", () => { if (${status}) throw new Error("no"); });`);
    await project.exits(status, ["node", "--test", "main.mjs"]);
    assert.equal(project.keptLogs().length, status);
  });
}

for (const block of ["whilePaused", "whileStopped"]) {
  test(`a live run's service comes back when the script is killed in ${block}()`, async () => {
    const project = script(`await (await start()).service("api").${block}(() => process.kill(process.pid, "SIGKILL"));`);
    const harness = (...args) => project.exits(0, [bin("neo-harness"), ...args]);
    await harness("up");
    try {
      await project.exits("SIGKILL", main);
      await until(async () => JSON.parse(await harness("env", "--json")).services[0].state === "ready");
    } finally {
      await harness("down");
    }
    await project.becomesEmpty();
  });
}

test("on Windows the module loads, and start says why it cannot work", async () => {
  const project = script('Object.defineProperty(process, "platform", { value: "win32" }); await start();');
  assert.match(await project.exits(1, main), /runs only on Linux .* this is win32/);
});
