import { bin, Project } from "./helpers.mjs";

const rounds = Number(process.argv[2]);
const url = "http://localhost:5173/";
const servers = [
  { name: "a Node.js server", template: "tests/project", command: "node server.mjs" },
  { name: "Vite", template: "playwright", command: "node_modules/.bin/vite" },
];

/** Both ways get the same command and URL. The test opens no browser, which would cost both the same. */
function ways({ template, command }) {
  const project = (from, config) =>
    new Project(
      {
        "smoke.toml": `[services.web]\ncommand = "${command}"\nport = 5173\nready = "${url}"\n`,
        "bench.config.mjs": `export default ${JSON.stringify({ testMatch: "first.spec.mjs", ...config })};`,
        "first.spec.mjs": `import { expect, test } from "${from}";
          test("first", async () => {
            console.log("began", Date.now());
            expect((await fetch("${url}")).status).toBe(200);
          });`,
      },
      { template },
    );
  return {
    "neo-harness": project("neo-harness/playwright", { globalSetup: "neo-harness/playwright" }),
    "`webServer`": project("@playwright/test", { webServer: { command, url, env: { PORT: "5173" } } }),
  };
}

async function time(project) {
  const start = Date.now();
  const output = await project.exits(0, [bin("playwright"), "test", "--config=bench.config.mjs"]);
  return { first: Number(/began (\d+)/.exec(output)[1]) - start, exit: Date.now() - start };
}

function summary(times) {
  const sorted = times.toSorted((a, b) => a - b);
  return `${sorted[sorted.length >> 1]} ms (${sorted[0]}–${sorted.at(-1)})`;
}

console.log(`Medians and ranges of ${rounds} runs, taking turns.\n`);
console.log("| server | started by | to the first test | to Playwright's exit |\n|---|---|--:|--:|");
for (const server of servers) {
  const results = Object.entries(ways(server)).map(([way, project]) => ({ way, project, times: [] }));
  for (const { project } of results) await time(project); // Fills the caches.
  for (let round = 0; round < rounds; round++) {
    for (const { project, times } of results) times.push(await time(project));
  }
  for (const { way, times } of results) {
    const columns = ["first", "exit"].map((key) => summary(times.map((time) => time[key])));
    console.log(`| ${server.name} | ${way} | ${columns.join(" | ")} |`);
  }
}
