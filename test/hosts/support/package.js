import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { projectOf } from "./model.js";
import { pageWith } from "./pages.js";

const root = fileURLToPath(new URL("../../..", import.meta.url));

/** A project with a copy of the built package, and links to what that depends on. */
export function projectWith(tree) {
  const folder = projectOf({ ...tree, "index.html": pageWith("./main.js") });
  for (const part of ["dist", "package.json"]) {
    cpSync(join(root, part), join(folder, "node_modules/tracefuse", part), { recursive: true });
  }
  for (const name of Object.keys(JSON.parse(readFileSync(join(root, "package.json"), "utf8")).dependencies)) {
    const link = join(folder, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(realpathSync(join(root, "node_modules", name)), link, "junction");
  }
  return folder;
}
