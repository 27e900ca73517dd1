import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { connect, HarnessError, start } from "neo-harness";
import { bin, Project, readProc, until } from "../helpers.mjs";

const get = async (service, path = "/") => (await fetch(service.url + path)).text();

test("a stack serves until it is stopped, and then leaves nothing", async () => {
  const project = new Project();
  const stack = await start({ ...project.options, env: { ...project.options.env, WHO: "me" } });
  const api = stack.service("api");
  assert.equal(stack.attached, false);
  assert.equal(String(api.port), stack.env.API_PORT);
  assert.deepEqual(api.ports, { admin: Number(stack.env.API_ADMIN_PORT) });
  assert.match(await get(api), /^\d+$/);
  assert.equal(await api.waitForLog(/^LISTENING/i), "listening as me");
  assert.throws(() => stack.service("worker").url, { message: "worker has no port" });
  assert.throws(() => stack.service("db"), { service: "db", message: /the stack has api, worker/ });

  assert.equal(await stack.stop({ keepLogs: false }), null);
  assert.equal(await stack.stop(), null);
  assert.deepEqual(project.processes(), []);
  assert.deepEqual(project.keptLogs(), []);
  await assert.rejects(api.start(), HarnessError);
});

test("a service can be restarted, stopped, paused and signalled", async () => {
  const stack = await start(new Project().options);
  const api = stack.service("api");
  const first = await get(api);
  await api.restart({ kill: true });
  const pid = await get(api);
  assert.notEqual(pid, first);

  await api.pause();
  assert.match(readProc(pid, "status"), /State:\tT/);
  await api.resume();
  await api.signal("SIGHUP");
  await api.waitForLog("reloaded");

  await api.stop({ kill: false });
  await assert.rejects(get(api));
  await assert.rejects(api.pause(), { name: "HarnessError", service: "api", kind: "refused" });
  await stack.service("worker").start();
  await stack.stop();
});

test("a service is back after a block, whether that returns or throws", async () => {
  const stack = await start(new Project().options);
  const api = stack.service("api");
  const pid = await get(api);
  assert.match(await api.whilePaused(() => readProc(pid, "status")), /State:\tT/);
  await assert.rejects(api.whileStopped(() => get(api), { kill: true }), /fetch failed/);
  assert.notEqual(await get(api), pid);
  await stack.stop();
});

test("logs can be read and awaited from a moment on", async () => {
  const stack = await start(new Project().options);
  const api = stack.service("api");
  await get(api, "/early");
  await api.waitForLog(/got \/early/);

  const later = stack.fromNow().service("api");
  await assert.rejects(later.waitForLog("early", { timeout: 50 }), { service: "api", kind: "timeout" });
  const waiting = later.waitForLog("--é");
  await get(api, "/--é");
  assert.equal(await waiting, "got /--é");
  assert.equal(await later.log(), "got /--é\n");
  assert.match(await api.log(), /^listening.*\ngot \/early\n/);
  assert.equal(await later.log({ since: "1h" }), await api.log());
  assert.equal(await api.log({ since: new Date(Date.now() + 60_000) }), "");
  await assert.rejects(api.waitForLog("("), HarnessError);
  await stack.stop();
});

test("a failed start names the service, the kind and the log's end", async () => {
  const project = new Project({ "other.toml": '[services.db]\ncommand = "echo no disk; exit 3"\nport = "auto"\n' });
  const config = pathToFileURL(`${project.dir}/other.toml`);
  await assert.rejects(start({ ...project.options, config }), {
    name: "HarnessError",
    service: "db",
    kind: "died",
    logTail: ["no disk"],
    message: /no disk/,
  });
  await project.becomesEmpty();
});

test("bad options are refused by name", async () => {
  const { options } = new Project();
  await assert.rejects(start({ ...options, config: "missing.toml" }), { name: "HarnessError", message: /missing\.toml/ });
  await assert.rejects(start({ ...options, noSuchOption: 1 }), { kind: "usage", message: /--no-such-option/ });
  await assert.rejects(start({ ...options, cwd: "/missing" }), { kind: "usage", message: /\/missing does not exist/ });
  await assert.rejects(connect(), { kind: "usage", message: /globalSetup/ });
});

test("connect() gives the stack of the run that it is in", async () => {
  const script = `import { connect } from "neo-harness";
    const api = (await connect()).service("api");
    console.log("while stopped:", await api.whileStopped(() => fetch(api.url).catch(() => "down")), (await fetch(api.url)).status);`;
  const project = new Project({ "script.mjs": script });
  const inside = async (verb) => assert.match(await project.exits(0, [bin("neo-harness"), verb, "--", "node", "script.mjs"]), /down 200/);
  await inside("run");
  await project.exits(0, [bin("neo-harness"), "up"]);
  await inside("exec").finally(() => project.exits(0, [bin("neo-harness"), "down"]));
});

test("a death is told at once, fails the stop although the service is back, and keeps the log", async () => {
  let death;
  const stack = await start({ ...new Project().options, onDeath: (error) => (death = error) });
  await get(stack.service("api"), "/exit");
  await until(() => death);
  assert.equal(death.service, "api");
  await stack.service("api").start();

  const error = await stack.stop().then(assert.fail, (error) => error);
  assert.deepEqual([error.service, error.kind, error.logTail.at(-1)], ["api", "died", "got /exit"]);
  assert.match(readFileSync(error.log, "utf8"), /got \/exit/);
});

test("disposal stops the stack and keeps its logs", async () => {
  const project = new Project();
  const stack = await start(project.options);
  await stack.service("api").waitForLog("listening");
  await stack[Symbol.asyncDispose]();
  assert.deepEqual(project.processes(), []);
  assert.match(await stack.service("api").log(), /listening/);
});

test("a live run is attached to and left up, and another client's is not", async () => {
  const project = new Project();
  const own = await start(project.options);
  const { run } = JSON.parse(await project.exits(0, ["sh", "-c", '"$0" up --json 2>/dev/null', bin("neo-harness")]));
  const attached = await start(project.options);
  assert.deepEqual([attached.run, attached.attached], [run, true]);
  await attached.stop();
  await get(attached.service("api"));
  await project.exits(0, [bin("neo-harness"), "down", "--run", run]);

  const second = await start(project.options);
  assert.notEqual(second.run, own.run);
  await Promise.all([own.stop(), second.stop()]);
});

test("isolated copies of a stack with a fixed port each serve, and the option beats the config", async () => {
  const service = '[services.api]\ncommand = ["node", "server.mjs"]\nport = 4000\n';
  const { options } = new Project({ "smoke.toml": service, "isolated.toml": `isolate = true\n${service}` });
  const stacks = await Promise.all([
    start({ ...options, isolate: true }),
    start({ ...options, isolate: true }),
    start({ ...options, config: "isolated.toml", isolate: false }),
  ]);
  assert.equal(stacks[2].service("api").port, 4000);
  const pids = await Promise.all(stacks.map((stack) => get(stack.service("api"))));
  assert.equal(new Set(pids).size, 3);
  await Promise.all(stacks.map((stack) => stack.stop()));
});

test("a stack whose client was killed does not pass", async () => {
  const project = new Project();
  const stack = await start(project.options);
  const client = project.processes().find((pid) => readProc(pid, "cmdline").includes(`\0client\0--owner-pid=${process.pid}`));
  process.kill(Number(client), "SIGKILL");
  await assert.rejects(stack.stop(), HarnessError);
  await project.becomesEmpty();
});

test("require and import give the same classes", () => {
  assert.equal(createRequire(import.meta.url)("neo-harness").HarnessError, HarnessError);
});

test("reset puts the seeded data back", async () => {
  const project = new Project({
    "smoke.toml": `
      services.db = { command = "sleep 600", data = { dir = "\${NEO_HARNESS_TMP}/d", filled_by = "seed" } }
      services.seed = { command = "echo ada >$NEO_HARNESS_TMP/d/users", oneshot = true, after = "db" }`,
  });
  const stack = await start(project.options);
  const users = `${stack.env.NEO_HARNESS_TMP}/d/users`;
  for (const keepDependents of [false, true]) {
    rmSync(users);
    await stack.service("db").reset({ keepDependents });
    assert.equal(readFileSync(users, "utf8"), "ada\n");
  }
  await stack.stop();
});
