// Lets `npm start`, `npm test` and `npm run bench` work on a fresh clone: installs what is missing, then builds.
// The arguments are further folders to install in.
import { execSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

for (const folder of [".", ...process.argv.slice(2)]) {
  const cwd = join(root, folder);
  const wanted = join(cwd, "package-lock.json");
  const installed = join(cwd, "node_modules/.package-lock.json");
  if (existsSync(installed) && statSync(installed).mtimeMs >= statSync(wanted).mtimeMs - 5000) continue;
  execSync("npm ci --include=dev --ignore-scripts", { cwd, stdio: ["ignore", 2, 2] });
}

await import("./build.js");
