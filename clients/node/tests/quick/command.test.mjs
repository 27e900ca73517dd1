import assert from "node:assert/strict";
import { chmodSync, readlinkSync, realpathSync } from "node:fs";
import { test } from "node:test";
import { bin, Project, root } from "../helpers.mjs";

const harness = bin("neo-harness");
const binary = `${root}/node_modules/neo-harness/bin/linux-${process.arch}/neo-harness`;
const holding = ["run", "--", "sh", "-c", "echo testing; exec sleep 600"];

test("the command passes on arguments as they are, and the test's status", async () => {
  const test = ["sh", "-c", 'printf "[%s]" "$@"; exit 7', "sh", "a  b", "", "$HOME *"];
  const output = await new Project().exits(7, [harness, "run", "-q", "--no-config", "--", ...test]);
  assert(output.includes("[a  b][][$HOME *]"), output);
});

for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"]) {
  test(`the command dies of ${signal} and leaves nothing`, async () => {
    const project = new Project();
    const child = project.spawn([harness, ...holding]);
    await child.prints("testing");
    assert.equal(readlinkSync(`/proc/${child.pid}/exe`), realpathSync(binary));
    child.kill(signal);
    assert.deepEqual(await child.exited, [null, signal]);
    await project.becomesEmpty();
  });
}

test("under nohup the command ignores SIGHUP", async () => {
  const test = ["sh", "-c", "echo testing; until [ -e done ]; do sleep 0.01; done"];
  const project = new Project();
  const child = project.spawn(["nohup", harness, "run", "--no-config", "--", ...test]);
  await child.prints("testing");
  child.kill("SIGHUP");
  project.write("done", "");
  assert.deepEqual(await child.exited, [0, null]);
});

for (const [system, message] of [
  ["Darwin arm64", /runs only on Linux .* this is Darwin arm64/],
  ["MINGW64_NT-10.0 x86_64", /runs only on Linux .* this is MINGW64/],
  [process.arch === "x64" ? "Linux aarch64" : "Linux x86_64", /has no binary for/],
]) {
  test(`on ${system} the command says why it cannot run`, async () => {
    const project = new Project({ uname: `#!/bin/sh\necho ${system}\n` });
    chmodSync(`${project.dir}/uname`, 0o755);
    assert.match(await project.exits(125, [harness, "--version"], { PATH: `${project.dir}:${process.env.PATH}` }), message);
  });
}
