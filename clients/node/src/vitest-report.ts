// Vitest writes its reports before any global teardown, and has no public way to add a failure to them.
import { join } from "node:path";

interface Specification {
  taskId: string;
  pool: string;
}

/** What this needs of Vitest's `TestProject`. */
export interface ReportingProject {
  name: string;
  config: { root: string };
  createSpecification(path: string): Specification;
  vitest: object;
}

interface Internals {
  pool?: { runTests(specifications: Specification[], ...rest: unknown[]): Promise<void> };
  state: { collectFiles(project: ReportingProject, files: object[]): void };
}

/** Once the tests have run, what `check` returns becomes a failed file `neo-harness` in every report. */
export function reportAfterTests(project: ReportingProject, check: () => Promise<string | undefined>): void {
  const { pool, state } = project.vitest as Internals;
  if (!pool) return;
  const runTests = pool.runTests.bind(pool);
  pool.runTests = async (specifications, ...rest) => {
    await runTests(specifications, ...rest);
    const message = await check();
    if (message === undefined) return;

    const filepath = join(project.config.root, "neo-harness");
    const specification = project.createSpecification(filepath);
    const task = (id: string, name: string, more: object) => ({ id, name, fullName: name, mode: "run", meta: {}, ...more });
    const result = { state: "fail", startTime: Date.now(), duration: 0 };
    const { taskId, pool } = specification;
    const file = task(taskId, "neo-harness", { type: "suite", filepath, projectName: project.name, pool, result });
    const errors = [{ name: "HarnessError", message, stack: "", stacks: [] }];
    const test = task(`${taskId}_0`, "stack", { type: "test", file, annotations: [], artifacts: [], result: { ...result, errors } });
    state.collectFiles(project, [Object.assign(file, { file, tasks: [test] })]);
    specifications.push(specification);
  };
}
