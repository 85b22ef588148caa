import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** The path of a reference file. They are kept beside the repository, not in it. */
export const referencePath = (name) => fileURLToPath(new URL(`../../shared/reference/${name}`, import.meta.url));

/** Whether the tests of a reference file can run. Under TRACEFUSE_REFERENCE=required, which CI sets, a missing one throws. */
export function hasReference(name) {
  const path = referencePath(name);
  if (existsSync(path)) return true;
  if (process.env.TRACEFUSE_REFERENCE === "required") throw new Error(`${path} is missing, and the tests need it.`);
  console.warn(`Skipping the tests that need ${path}, which is missing.`);
  return false;
}
