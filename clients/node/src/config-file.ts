import { existsSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export function toPath(path: string | URL): string {
  return path instanceof URL ? fileURLToPath(path) : path;
}

/** The file that the command would take in `cwd`, by a path that is the same from everywhere. */
export function configFile(cwd: string, named: string | URL | undefined): string | undefined {
  if (!existsSync(cwd)) return undefined;
  const real = realpathSync(cwd);
  const path = resolve(real, toPath(named ?? "smoke.toml"));
  if (existsSync(path)) return join(realpathSync(dirname(path)), path.slice(dirname(path).length));
  const isTop = named !== undefined || existsSync(join(real, ".git")) || dirname(real) === real;
  return isTop ? undefined : configFile(dirname(real), undefined);
}
