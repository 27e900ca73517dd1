import assert from "node:assert/strict";
import { test } from "node:test";
import { bin, noisy, Project, until } from "../helpers.mjs";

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

test("one error among healthy lines is on the screen", async () => {
  noisy.check(await suite(`test("fails", async () => { ${noisy.body} });`, "", { "smoke.toml": noisy.config }).exits(1, vitest));
});

test("a death fails the run although every test passed", async () => {
  const output = await suite('test("kills", () => get("/exit"));').exits(1, vitest);
  assert.match(output, /1 passed/);
  assert.match(output, /api .*status 3[^]*got \/exit/);
});

for (const [harm, body, explanation] of [
  ["a death", 'get("/exit")', /<failure[^]*status 3[^]*got \/exit/],
  ["a death that a restart follows", 'get("/exit").then(() => api.waitForLog("never")).catch(() => api.restart())', /<failure[^]*status 3/],
  ["a service that no longer serves", 'get("/close")', /<failure[^]*api /],
]) {
  test(`${harm} is in JUnit, and in the merged reports`, async () => {
    const project = suite(`test("harms", async () => { const api = (await connect()).service("api"); await ${body}; });`);
    await project.exits(1, [...vitest, "--reporter=blob", "--reporter=junit", "--outputFile.junit=junit.xml"]);
    await project.exits(1, [...vitest, "--merge-reports", "--reporter=default", "--reporter=junit", "--outputFile=merged.xml"]);
    for (const report of ["junit.xml", "merged.xml"]) {
      assert.match(project.read(report), /<testsuites [^>]*tests="2" failures="1"/);
      assert.match(project.read(report), explanation);
    }
  });
}

test("a service may be left stopped or paused", async () => {
  const body = 'const stack = await connect(); await stack.service("worker").start(); await stack.service("worker").pause();';
  await suite(`test("leaves", async () => { ${body} await stack.service("api").stop(); });`).exits(0, vitest);
});

test("an isolated stack passes the check that comes before the reports", async () => {
  await suite(passing, "", { "smoke.toml": 'isolate = true\n[services.api]\ncommand = "node server.mjs"\nport = 4000\n' }).exits(0, vitest);
});

test("a later global setup has the stack, also in its teardown and in a listing", async () => {
  const project = suite(passing, "", {
    "vitest.config.mjs": 'export default { test: { globalSetup: ["neo-harness/vitest", "./seed.mjs"] } };',
    "seed.mjs": `export const setup = async () => console.log("seed", (await fetch("http://127.0.0.1:" + process.env.API_PORT)).status);
      export const teardown = setup;`,
  });
  for (const command of [vitest, [bin("vitest"), "list"]]) assert.match(await project.exits(0, command), /seed 200[^]*seed 200/);
});

test("a listing has the variables and starts no service", async () => {
  const project = suite(`new URL("http://localhost:" + process.env.API_PORT); await connect(); ${passing}`, "", {
    "smoke.toml": '[services.api]\ncommand = "touch started; exec node server.mjs"\nport = "auto"\n',
  });
  assert.match(await project.exits(0, [bin("vitest"), "list"]), /serves/);
  assert(!project.has("started"));
});

for (const [what, setup, config] of [["smoke.toml", '"neo-harness/vitest"', "smoke.toml"], ["named config", 'import.meta.dirname + "/setup.mjs"', "e2e.toml"]]) {
  test(`projects with their own root share the stack of one ${what}`, async () => {
    const projects = '["a", "b"].map((name) => ({ extends: true, test: { name, root: name } }))';
    const project = new Project({
      "vitest.config.mjs": `export default { test: { globalSetup: ${setup}, projects: ${projects} } };`,
      "setup.mjs": 'import { createGlobalSetup } from "neo-harness/vitest"; export default createGlobalSetup({ config: "e2e.toml" });',
      [config]: '[services.api]\ncommand = "echo >>starts; exec node server.mjs"\nport = 4000\n',
      "a/a.test.mjs": file(passing),
      "b/b.test.mjs": file(passing),
    });
    assert.match(await project.exits(0, vitest), /2 passed/);
    assert.equal(project.read("starts"), "\n");
  });
}

test("a stack that a test file starts and stops keeps its logs after a failure", async () => {
  const project = new Project({
    "a.test.mjs": `import { afterAll, expect, test } from "vitest"; import { start } from "neo-harness";
      const stack = await start(); afterAll(() => stack.stop()); test("fails", () => expect(1).toBe(2));`,
  });
  await project.exits(1, vitest);
  assert.equal(project.keptLogs().length, 1);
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

test("each rerun in watch mode meets today's code, or fails", async () => {
  const tells = 'test("tells", async () => console.log("edition " + (await get("/")).headers.get("edition")));';
  const project = suite(tells);
  const child = project.spawn([bin("vitest"), "--watch"], { CI: undefined });
  const rerunAfter = async (runs, name, change) => {
    await until(() => child.output.split(/Waiting for file changes|Watching for file changes/).length > runs, () => child.output);
    project.write(name, change(project.read(name)));
    project.write("a.test.mjs", `${project.read("a.test.mjs")}\n`);
  };
  await child.prints("edition first");
  await rerunAfter(1, "server.mjs", (text) => text.replace('"first"', '"second"'));
  await child.prints("edition second");
  assert.match(child.output, /restarted api in .*server.mjs has changed/);
  await rerunAfter(2, "smoke.toml", (text) => `${text}[services.more]\ncommand = "sleep 600"\n`);
  await child.prints("cannot be brought up to date");
  await child.prints("1 failed");
  process.kill(-child.pid, "SIGINT");
  await project.becomesEmpty();
});
