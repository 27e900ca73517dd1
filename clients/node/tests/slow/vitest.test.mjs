import assert from "node:assert/strict";
import { test } from "node:test";
import { bin, Project } from "../helpers.mjs";

const vitest = [bin("vitest"), "run"];
const file = (body) => `
import { expect, test } from "vitest";
import { connect } from "neo-harness";
const get = (path) => fetch("http://127.0.0.1:" + process.env.API_PORT + path);
${body}`;
const suite = (body, config = "", more = {}) =>
  new Project({
    "vitest.config.mjs": `export default { test: { globalSetup: "neo-harness/vitest", ${config} } };`,
    "a.test.mjs": file(body),
    ...more,
  });
const passing = 'test("serves", async () => expect((await get("/")).status).toBe(200));';

for (const pool of ["forks", "threads", "vmThreads"]) {
  test(`one line of config gives ${pool} the variables and the stack`, async () => {
    const project = suite(`${passing} test("restarts", async () => (await connect()).service("api").restart());`);
    assert.match(await project.exits(0, [...vitest, `--pool=${pool}`]), /2 passed/);
    assert.deepEqual(project.processes(), []);
    assert.deepEqual(project.keptLogs(), []);
  });
}

test("a failed test shows what was written during it, also in JUnit, and the logs are kept", async () => {
  const project = suite(`
    test("passes", async () => { await get("/earlier"); await (await connect()).service("api").waitForLog("earlier"); });
    test("fails", async () => expect((await get("/during")).status).toBe(500));`);
  const output = await project.exits(1, [...vitest, "--reporter=default", "--reporter=junit", "--outputFile=junit.xml"]);
  for (const report of [output, project.read("junit.xml")]) {
    assert.match(report, /fails[^]*neo-harness api ---\ngot \/during\n/);
    assert.doesNotMatch(report, /got \/earlier/);
  }
  assert.equal(project.keptLogs().length, 1);
});

test("a death fails the run although every test passed", async () => {
  const output = await suite('test("kills", () => get("/exit"));').exits(1, vitest);
  assert.match(output, /1 passed/);
  assert.match(output, /api .*status 3[^]*got \/exit/);
});

test("a stack that cannot start fails the run with the reason", async () => {
  const project = suite(passing, "", { "server.mjs": 'console.log("no disk"); process.exit(3);' });
  assert.match(await project.exits(1, vitest), /no disk/);
});

test("projects that inherit the setup share one stack", async () => {
  const projects = 'projects: ["a", "b"].map((name) => ({ extends: true, test: { name } }))';
  const project = suite(passing, projects, { "smoke.toml": '[services.api]\ncommand = "node server.mjs"\nport = 4000\n' });
  assert.match(await project.exits(0, vitest), /2 passed/);
});

test("projects with a config each get their own stack", async () => {
  const files = { "vitest.config.mjs": 'export default { test: { projects: ["a", "b"] } };' };
  for (const [name, port] of [["a", 4001], ["b", 4002]]) {
    files[`${name}/vitest.config.mjs`] = 'export default { test: { globalSetup: "neo-harness/vitest" } };';
    files[`${name}/smoke.toml`] = `[services.api]\ncommand = "node ../server.mjs"\nport = ${port}\n`;
    files[`${name}/port.test.mjs`] = file(`test("port", async () => {
      expect([process.env.API_PORT, (await connect()).service("api").port]).toEqual(["${port}", ${port}]);
    });`);
  }
  assert.match(await new Project(files).exits(0, vitest), /2 passed/);
});

test("a setup with options takes another config", async () => {
  const project = suite(passing, "", {
    "vitest.config.mjs": 'export default { test: { globalSetup: "./setup.mjs" } };',
    "setup.mjs": 'import { createGlobalSetup } from "neo-harness/vitest"; export default createGlobalSetup({ config: "other.toml" });',
    "smoke.toml": "not toml",
    "other.toml": '[services.api]\ncommand = "node server.mjs"\nport = "auto"\n',
  });
  await project.exits(0, vitest);
});

test("inside a run, that run's stack is used", async () => {
  const project = suite('test("attached", async () => expect((await connect()).run).toBe(process.env.OUTER));');
  await project.exits(0, [bin("neo-harness"), "run", "--", "sh", "-c", 'OUTER=$NEO_HARNESS_RUN exec "$@"', "sh", ...vitest]);
});

for (const [signal, target] of [["SIGINT", -1], ["SIGKILL", 1]]) {
  test(`${signal} of Vitest leaves nothing`, async () => {
    const project = suite('test("waits", () => new Promise(() => console.log("testing")), 60_000);');
    const child = project.spawn(vitest);
    await child.prints("testing\n");
    process.kill(target * child.pid, signal);
    await project.becomesEmpty();
  });
}
