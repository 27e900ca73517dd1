// Playwright drives Chromium against examples/playwright. Tests that need no browser use the plain project.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { bin, noisy, Project, root, until } from "../helpers.mjs";

const playwright = [bin("playwright"), "test"];
const example = (files) => new Project(files, { template: "playwright" });
const spec = (body, from = "neo-harness/playwright") => `import { expect, test } from "${from}";\n${body}`;
const plain = (text, config = 'globalSetup: "neo-harness/playwright"') =>
  new Project({ "playwright.config.cjs": `module.exports = { ${config} };`, "a.spec.ts": text });

test("the example passes and leaves nothing", async () => {
  const project = example();
  assert.match(await project.exits(0, playwright), /2 passed/);
  assert.deepEqual(project.processes(), []);
  assert.deepEqual(project.keptLogs(), []);
});

test("the tutorial quotes the example, and its commands pass", async () => {
  const project = example();
  const tutorial = readFileSync(join(root, "tutorial-node.md"), "utf8");
  const blocks = (language) => tutorial.split("```" + language + "\n").slice(1).map((rest) => rest.split("```")[0]);
  const files = ["smoke.toml", "vite.config.js", "playwright.config.js", "greeter.spec.js"].map((name) => project.read(name));
  for (const block of [...blocks("toml"), ...blocks("js")]) assert(files.some((text) => text.includes(block)), block);

  const output = await project.exits(0, ["sh", "-ec", blocks("sh").join("")]);
  assert.match(output, /2 passed[^]*restarted api[^]*1 passed[^]*name=world 200[^]*2 passed/);
  assert(project.has("smoke.html"));
  await project.becomesEmpty();
});

test("the example passes inside a run, whose fixed port it shares", async () => {
  assert.match(await example().exits(0, [bin("neo-harness"), "run"]), /2 passed/);
});

test("two isolated copies of the example pass at once, with one fixed port", async () => {
  // Each begins its test only when both stacks are up.
  const script = 'touch up; until [ -e ../"$0"/up ]; do sleep 0.05; done; exec "$@"';
  const copies = [example(), example()];
  const run = (copy, other) =>
    copy.exits(0, [bin("neo-harness"), "run", "--isolate", "--", "sh", "-c", script, basename(other.dir), ...playwright]);
  for (const output of await Promise.all([run(copies[0], copies[1]), run(copies[1], copies[0])])) {
    assert.match(output, /2 passed/);
  }
  assert.deepEqual(copies.flatMap((copy) => copy.processes()), []);
});

test("a failed test's report has what each service wrote during it", async () => {
  const project = example({
    "greeter.spec.js": spec(`
      for (const name of ["earlier", "during"]) {
        test(name, async ({ page }) => {
          await page.goto("/");
          await page.getByLabel("Name").fill(name);
          await page.getByRole("button").click();
          await expect(page.getByRole("status")).toContainText("Hello");
          expect(name).toBe("earlier");
        });
      }`),
  });
  await project.exits(1, [...playwright, "--reporter=json"], { PLAYWRIGHT_JSON_OUTPUT_NAME: "report.json" });
  const [passed, failed] = JSON.parse(project.read("report.json")).suites[0].specs.map(({ tests }) =>
    tests[0].results[0].attachments
      .filter(({ name }) => name.startsWith("neo-harness"))
      .map(({ name, body }) => [name, Buffer.from(body, "base64").toString()]),
  );
  assert.deepEqual(passed, []);
  assert.deepEqual(failed, [["neo-harness api", "GET /api/greeting?name=during 200\n"]]);
  assert.equal(project.keptLogs().length, 1);
});

test("one error among healthy lines is on the screen, and each service's output is attached", async () => {
  const project = plain(spec(`test("fails", async () => { ${noisy.body} });`));
  project.write("smoke.toml", noisy.config);
  noisy.check(await project.exits(1, [...playwright, "--reporter=list,json"], { PLAYWRIGHT_JSON_OUTPUT_NAME: "report.json" }));
  const { attachments } = JSON.parse(project.read("report.json")).suites[0].specs[0].tests[0].results[0];
  const body = (service) => Buffer.from(attachments.find(({ name }) => name === `neo-harness ${service}`).body, "base64").toString();
  assert.match(body("worker"), /^TypeError[^]*worker did job 0\n/);
  assert.match(body("s9"), /^s9 did job 0\n[^]*job 99\n$/);
});

test("the config can take baseURL from a service's port", async () => {
  const config = 'globalSetup: "neo-harness/playwright", use: { baseURL: `http://localhost:${process.env.API_PORT}` }';
  await plain(spec('test("serves", async ({ request }) => expect(await request.get("/")).toBeOK());'), config).exits(0, playwright);
});

test("a test that times out gets the attachment too", async () => {
  const body = 'test("hangs", async ({ stack }) => { await fetch(stack.service("api").url + "/slow"); await new Promise(() => {}); });';
  assert.match(await plain(spec(body)).exits(1, [...playwright, "--timeout=3000"]), /neo-harness api[^]*got \/slow/);
});

test("Playwright's own test gets the variables, and its failure keeps the logs", async () => {
  const body = 'test("fails", async () => expect((await fetch("http://127.0.0.1:" + process.env.API_PORT)).status).toBe(500));';
  const project = plain(spec(body, "@playwright/test"));
  assert.match(await project.exits(1, playwright), /Received: 200/);
  assert.equal(project.keptLogs().length, 1);
});

const reporters = 'reporter: [["list"], ["blob", { outputDir: "blob-report" }], ["junit", { outputFile: "junit.xml" }]]';
// It returns once the harness knows of the death.
const kill = 'await fetch(stack.service("api").url + "/exit"); await stack.service("api").waitForLog("never").catch(() => {});';

async function failsInEveryReport(project, explanation, { merged = true } = {}) {
  await project.exits(1, playwright);
  // Its status tells only whether it could merge.
  const merge = [bin("playwright"), "merge-reports", "--reporter=junit,list", "blob-report"];
  assert.match(await project.exits(0, merge, { PLAYWRIGHT_JUNIT_OUTPUT_FILE: "merged.xml" }), explanation);
  for (const report of merged ? ["junit.xml", "merged.xml"] : ["junit.xml"]) {
    await project.exits(0, ["xmllint", "--noout", report]);
    assert.match(project.read(report), /<testsuites [^>]*(failures|errors)="[1-9]/);
    assert.match(project.read(report).replace(/^[^]*?<(failure|error) /, ""), explanation);
  }
  assert.deepEqual(project.processes(), []);
}

for (const [where, setup] of [["the global setup's stack", 'globalSetup: "neo-harness/playwright"'], ["a worker's own stack", ""]]) {
  const suite = (body) => plain(spec(`test("harms", async ({ stack }, { retry }) => { ${body} });`), `retries: 1, ${reporters}, ${setup}`);

  for (const [which, body] of [
    ["a test that passes", kill],
    ["a first attempt", `if (!retry) { ${kill} throw new Error("no"); }`],
    ["a test that is expected to fail", `test.fail(); if (!retry) { ${kill} } throw new Error("no");`],
  ]) {
    test(`a death in ${where}, during ${which}, is in every report`, () => failsInEveryReport(suite(body), /api .*status 3[^]*got \/exit/));
  }

  test(`the final check of ${where} is in JUnit`, () =>
    failsInEveryReport(suite('await fetch(stack.service("api").url + "/close");'), /api [^]*got \/close/, { merged: false }));

  test(`a flaky test passes while ${where} is well`, async () => {
    assert.match(await suite("expect(retry).toBe(1);").exits(0, playwright), /1 flaky/);
  });
}

test("no retry hides the final check of a worker's own stack", () => {
  const body = 'test("harms", async ({ stack }, { retry }) => { if (!retry) await fetch(stack.service("api").url + "/close"); expect(retry).toBe(1); });';
  return failsInEveryReport(plain(spec(body), `retries: 2, ${reporters}`), /api [^]*got \/close/);
});

test("no retry hides a crash as a worker's own stack starts", () => {
  const project = plain(spec('test("passes", () => {});'), `retries: 1, ${reporters}`);
  project.write("smoke.toml", '[services.api]\ncommand = "mkdir once 2>/dev/null && exit 3; exec node server.mjs"\nport = "auto"\n');
  return failsInEveryReport(project, /api .*status 3/);
});

test("a death under Playwright's own test is in JUnit", () => {
  const body = 'test("kills", () => fetch(`http://127.0.0.1:${process.env.API_PORT}/exit`));';
  const project = plain(spec(body, "@playwright/test"), `globalSetup: "neo-harness/playwright", ${reporters}`);
  return failsInEveryReport(project, /api .*status 3/, { merged: false });
});

test("a service comes back when a worker is killed in a block", async () => {
  const body = `test("is killed", ({ stack }) => stack.service("api").whilePaused(() => process.kill(process.pid, "SIGKILL")));
    test("serves", ({ stack }) => fetch(stack.service("api").url));`;
  assert.match(await plain(spec(body)).exits(1, playwright), /SIGKILL\)[^]*1 failed[^]*1 passed/);
});

test("without the global setup, baseURL comes from the worker's stack as the manual has it", async () => {
  const project = plain(spec('test("serves", async ({ request }) => expect(await request.get("/")).toBeOK());', "./fixtures.js"), "");
  const manual = readFileSync(join(root, "node.md"), "utf8");
  project.write("fixtures.js", manual.match(/\/\/ fixtures\.js\n[^]*?(?=```)/)[0].replace('"web"', '"api"'));
  await project.exits(0, playwright);
});

test("without the global setup, workers have a stack each although they inherit a lane", async () => {
  const body = 'for (const name of "ab") test(name, ({ stack }) => console.log("run=" + stack.run));';
  const project = plain(spec(body), "fullyParallel: true, workers: 2");
  const output = await project.exits(0, playwright, { NEO_HARNESS_LANE: "mine" });
  assert.equal(new Set(output.match(/run=\w+/g)).size, 2);
  assert.deepEqual(project.processes(), []);
});

for (const [signal, target] of [["SIGINT", -1], ["SIGKILL", 1]]) {
  test(`${signal} of Playwright leaves nothing`, async () => {
    const body = 'test("waits", async ({ page }) => { await page.goto("/"); console.log("testing"); await new Promise(() => {}); });';
    const project = example({ "greeter.spec.js": spec(body) });
    const child = project.spawn(playwright);
    await child.prints("testing\n");
    process.kill(target * child.pid, signal);
    await project.becomesEmpty();
  });
}

test("each run in UI mode meets today's code", async () => {
  const project = plain(spec(`test("tells", async ({ request }) => {
    const response = await request.get("http://127.0.0.1:" + process.env.API_PORT);
    require("node:fs").appendFileSync("editions", response.headers().edition + " ");
  });`));
  const child = project.spawn([...playwright, "--ui-host=127.0.0.1", "--ui-port=0"], { PWTEST_UNDER_TEST: "1" });
  await until(() => /Listening on \S+/.test(child.output), () => child.output);
  const { chromium } = await import("@playwright/test");
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await browser.newPage();
  await page.goto(/Listening on (\S+)/.exec(child.output)[1]);
  await page.getByText("a.spec.ts").waitFor();
  for (const editions of ["first ", "first second "]) {
    await page.getByTitle("Run all").click();
    await until(() => project.has("editions") && project.read("editions").length >= editions.length, () => child.output);
    assert.equal(project.read("editions"), editions);
    project.write("server.mjs", project.read("server.mjs").replace('"first"', '"second"'));
  }
  await browser.close();
  process.kill(-child.pid, "SIGINT");
  await project.becomesEmpty();
});
