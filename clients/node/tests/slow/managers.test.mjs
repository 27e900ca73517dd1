// Each package manager installs the package, with no network, and runs its command.
import assert from "node:assert/strict";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { Project, root } from "../helpers.mjs";

const main = process.env.NEO_HARNESS_PACKAGE;
const platform = main.replace(/neo-harness-(?=[^/]*$)/, `neo-harness-linux-${process.arch}-`);

// Away from `root`, whose node_modules would stand in for a failed install.
const parent = mkdtempSync(join(tmpdir(), "managers-"));
after(() => rmSync(parent, { recursive: true }));
Object.assign(process.env, { HOME: parent, XDG_CACHE_HOME: parent, YARN_ENABLE_TELEMETRY: "0", YARN_ENABLE_IMMUTABLE_INSTALLS: "0" });

const tool = (path) => ["node", join(root, "node_modules", path)];
const npm = (version) => ({
  cli: tool(`npm${version}/bin/npm-cli.js`),
  add: (file) => ["install", "--offline", "--ignore-scripts", "--save-dev", file],
  exec: ["exec", "--offline", "--"],
});
const managers = {
  "npm 10": npm(10),
  "npm 11": npm(11),
  pnpm: {
    cli: tool("pnpm/bin/pnpm.cjs"),
    add: (file) => ["add", "--offline", "--ignore-scripts", "-D", file],
    exec: ["exec"],
  },
  "yarn 1": {
    cli: tool("yarn1/bin/yarn.js"),
    add: (file) => ["add", "--offline", "--ignore-scripts", "-D", `file:${file}`],
    exec: ["run"],
  },
  "yarn 4": {
    cli: tool("yarn4/bin/yarn.js"),
    add: (file, name) => ["add", "-D", `${name}@file:${file}`],
    exec: ["run"],
    pnp: true,
  },
};

const holding = ["run", "--test", "sh holding.sh"];

async function installed({ cli, add }, file, name, ...flags) {
  const smoke = "neo-harness run -- sh holding.sh";
  const project = new Project(
    {
      "package.json": JSON.stringify({ private: true, scripts: { smoke } }),
      "holding.sh": "echo testing; exec sleep 600",
      "main.cjs": 'require("neo-harness").start().then((stack) => stack.service("api").waitForLog("listening")).then(console.log);',
    },
    { parent },
  );
  await project.exits(0, [...cli, ...add(file, name), ...flags]);
  return project;
}

for (const [title, manager] of Object.entries(managers)) {
  describe(title, () => {
    const { cli, exec, pnp } = manager;
    let project;
    before(async () => (project = await installed(manager, main, "neo-harness")));

    test("the command runs a stack and gives the test's status", async () => {
      project.write("failing.sh", 'echo "port $API_PORT"; exit 7');
      assert.match(await project.exits(7, [...cli, ...exec, "neo-harness", "run", "--test", "sh failing.sh"]), /port \d+/);
    });

    test("the module starts a stack", async () => {
      assert.match(await project.exits(0, [...(pnp ? cli : []), "node", "main.cjs"]), /listening as/);
    });

    async function diesOf(signal, project) {
      const command = pnp ? (await project.exits(0, [...cli, "bin", "neo-harness"])).trim() : "node_modules/.bin/neo-harness";
      const child = project.spawn([command, ...holding]);
      await child.prints("testing\n");
      child.kill(signal);
      assert.deepEqual(await child.exited, [null, signal]);
      await project.becomesEmpty();
    }

    for (const signal of ["SIGTERM", "SIGKILL"]) {
      test(`the installed command dies of ${signal} and leaves nothing`, () => diesOf(signal, project));
    }

    // The forms that docs/internals/platforms.md gives. A negative pid is the process group, as for Ctrl-C.
    const command = [...exec, "neo-harness", ...holding];
    const forms = [
      ["SIGTERM to a script", "SIGTERM", 1, ["run", "smoke"]],
      ["Ctrl-C", "SIGINT", -1, command],
      ["SIGTERM to the manager", "SIGTERM", 1, command],
    ];
    for (const [form, signal, target, args] of forms) {
      test(`${form} leaves nothing`, async () => {
        const child = project.spawn([...cli, ...args]);
        await child.prints("testing\n");
        process.kill(target * child.pid, signal);
        await project.becomesEmpty();
      });
    }

    test("the platform's package has the same command by itself", async () => {
      const direct = await installed(manager, platform, `neo-harness-linux-${process.arch}`);
      await direct.exits(7, [...cli, ...exec, "neo-harness", "run", "--test", "exit 7"]);
      await diesOf("SIGTERM", direct);
    });
  });
}

for (const version of [10, 11]) {
  test(`npm ${version} installs both packages together, and globally`, async () => {
    const project = await installed(npm(version), main, "neo-harness", platform);
    await project.exits(0, ["node_modules/.bin/neo-harness", "--version"]);
    await project.exits(0, [...npm(version).cli, "install", "--offline", "--global", "--prefix=global", main]);
    await project.exits(0, ["global/bin/neo-harness", "--version"]);
  });

  for (const [os, cpu, system] of [["darwin", "arm64", "Darwin arm64"], ["win32", "x64", "MINGW64_NT-10.0 x86_64"]]) {
    test(`npm ${version} installs for ${os}, where the command says why it cannot run`, async () => {
      const project = await installed(npm(version), main, "neo-harness", `--os=${os}`, `--cpu=${cpu}`);
      project.write("uname", `#!/bin/sh\necho ${system}\n`);
      chmodSync(join(project.dir, "uname"), 0o755);
      const env = { PATH: `${project.dir}:${process.env.PATH}` };
      assert.match(await project.exits(125, ["node_modules/.bin/neo-harness"], env), /runs only on Linux/);
    });

    // --os governs only optional dependencies. For the others, npm asks Node.js.
    test(`npm ${version} on ${os} installs a project that has either package`, async () => {
      const project = await installed(npm(version), main, "neo-harness", platform);
      project.write("other.cjs", `Object.defineProperties(process, { platform: { value: "${os}" }, arch: { value: "${cpu}" } });`);
      const [node, cli] = npm(version).cli;
      await project.exits(0, [node, "--require", "./other.cjs", cli, "ci", "--offline", "--dry-run"]);
    });
  }
}
