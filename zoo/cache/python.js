import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CACHE, run } from "./files.js";

const REQUIREMENTS = fileURLToPath(new URL("requirements.txt", import.meta.url));
const ENVIRONMENT = join(CACHE, ".python");
const PYTHON = join(ENVIRONMENT, process.platform === "win32" ? "Scripts/python.exe" : "bin/python");

/** Runs the Python of the zoo's own virtual environment, which is made or updated first if need be. */
export function runPython(args) {
  // A virtual environment cannot be renamed into place, so a copy of the requirements marks it as complete.
  const stamp = join(ENVIRONMENT, "requirements.txt");
  const wanted = readFileSync(REQUIREMENTS, "utf8");
  if (!existsSync(stamp) || readFileSync(stamp, "utf8") !== wanted) {
    console.error(`Installing the Python packages that export models into ${ENVIRONMENT}`);
    if (!existsSync(PYTHON)) run(process.env.PYTHON || "python3", ["-m", "venv", ENVIRONMENT]);
    run(PYTHON, ["-m", "pip", "install", "--quiet", "--requirement", REQUIREMENTS]);
    writeFileSync(stamp, wanted);
  }
  run(PYTHON, args);
}
