import { existsSync } from "node:fs";
import { join } from "node:path";
import { failure } from "./error.js";

/** The path of this machine's binary. bin/neo-harness.bin makes the same choice for the command. */
export function binary(): string {
  const { platform, arch } = process;
  if (platform !== "linux" || (arch !== "x64" && arch !== "arm64")) {
    throw failure(
      "unsupported",
      `neo-harness runs only on Linux (x64 or arm64), and this is ${platform} ${arch}\n` +
        "  next   use a Linux container, or WSL 2",
    );
  }
  const path = join(__dirname, "..", "bin", `linux-${arch}`, "neo-harness");
  if (!existsSync(path)) {
    throw failure(
      "unsupported",
      `this neo-harness package has no binary for ${arch}\n  next   install one that was built for ${arch}`,
    );
  }
  return path;
}
