import assert from "node:assert/strict";
import { test } from "node:test";
import { bin, noisy, Project } from "../helpers.mjs";

const jest = [bin("jest")];
const file = (body) => `
const { connect } = require("neo-harness");
const get = (path) => fetch("http://127.0.0.1:" + process.env.API_PORT + path);
${body}`;
const suite = (body, config = "", more = {}) =>
  new Project({
    "jest.config.cjs": `module.exports = { preset: "neo-harness/jest", transform: {}, ${config} };`,
    "a.test.js": file(body),
    ...more,
  });
const passing = 'test("serves", async () => expect((await get("/")).status).toBe(200));';

test("one line of config gives workers the variables and the stack", async () => {
  const other = file('test("connects", async () => expect((await connect()).service("api").port).toBe(+process.env.API_PORT));');
  const project = suite(passing, "", { "b.test.js": other });
  assert.match(await project.exits(0, [...jest, "--maxWorkers=2", "--no-cache"]), /Tests: +2 passed/);
  assert.deepEqual(project.processes(), []);
  assert.deepEqual(project.keptLogs(), []);
});

test("a failed test shows what was written during it, even with fake timers, and the logs are kept", async () => {
  const project = suite(`
    test("passes", async () => { await get("/earlier"); await (await connect()).service("api").waitForLog("earlier"); });
    test.failing("is meant to fail", async () => expect((await get("/meant")).status).toBe(500));
    test("fails", async () => { await get("/during"); jest.useFakeTimers(); expect(1).toBe(2); });`);
  const output = await project.exits(1, jest);
  assert.match(output, /neo-harness api ---\s+got \/during\n[^]*1 failed, 2 passed[^]*logs are in/);
  assert.doesNotMatch(output, /got \/(earlier|meant)/);
  assert.equal(project.keptLogs().length, 1);
});

test("one error among healthy lines is on the screen", async () => {
  noisy.check(await suite(`test("fails", async () => { ${noisy.body} });`, "", { "smoke.toml": noisy.config }).exits(1, jest));
});

test("a death fails the run although every test passed, also with --forceExit", async () => {
  const output = await suite('test("kills", () => get("/exit"));').exits(1, [...jest, "--forceExit"]);
  assert.match(output, /1 passed[^]*status 3[^]*got \/exit/);
});

test("a project's own teardown lets no unchecked stack pass", async () => {
  const own = (body) => suite(body, 'globalTeardown: "./own.cjs"', { "own.cjs": "module.exports = () => {};" });
  await own(passing).exits(0, jest);
  assert.match(await own('test("closes", () => get("/close"));').exits(1, jest), /neo-harness: api /);
  assert.match(await own(passing).exits(1, [...jest, "--forceExit"]), /before the stack was checked/);
});

test("a setup file gives options, beside another preset", async () => {
  const project = suite(passing, "", {
    "jest.config.cjs": 'module.exports = { ...require("neo-harness/jest/jest-preset"), globalSetup: "./setup.cjs", transform: {} };',
    "setup.cjs": 'module.exports = require("neo-harness/jest").createGlobalSetup({ logDir: "logs", env: { WHO: "me" } });',
  });
  await project.exits(0, jest);
  assert.match(project.read("logs/api.log"), /listening as me/);
});
