import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const HEAP_MEGABYTES = 1024;

/** What one case measures in a process of its own. It rejects if that fails, fills its heap, or takes over `seconds`. */
export async function runCase(name, { path = "jit", factor = 1, seconds = 300 } = {}) {
  const script = fileURLToPath(new URL("case.js", import.meta.url));
  const args = ["--expose-gc", `--max-old-space-size=${HEAP_MEGABYTES}`, script, name, path, `${factor}`];
  try {
    const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 1000 * seconds });
    return JSON.parse(stdout);
  } catch (error) {
    const cause = error.killed ? `took over ${seconds} s` : (/^.*error.*$/im.exec(error.stderr)?.[0] ?? error.message);
    throw new Error(`${name} through ${path}: ${cause}`);
  }
}
