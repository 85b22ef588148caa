// The repository's two packages, packed as a user gets them.

import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("../..", import.meta.url));

/** Writes the tarballs of tracefuse, as it was last built, and of tracefuse-ort into `folder`. */
export function packInto(folder) {
  // `prepare` would empty the dist/ that other processes are running, so what is packed is a copy without scripts.
  const copy = mkdtempSync(join(tmpdir(), "tracefuse-pack-"));
  try {
    for (const name of ["dist", "README.md", "LICENSE"])
      cpSync(join(root, name), join(copy, name), { recursive: true });
    const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
    writeFileSync(join(copy, "package.json"), JSON.stringify({ ...manifest, scripts: {} }));
    const packages = [copy, join(root, "packages/tracefuse-ort")];
    execFileSync("npm", ["pack", "--silent", ...packages], { cwd: folder, stdio: ["ignore", "ignore", 2] });
  } finally {
    rmSync(copy, { recursive: true });
  }
}

/** The guide's first block of code in `language` that contains `text`. The recipes are tested as they are printed. */
export function recipe(language, text) {
  const guide = readFileSync(join(root, "docs/guides/transformers-js.md"), "utf8");
  const blocks = [...guide.matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(([, code]) => code);
  const found = blocks.find((code) => code.includes(text));
  if (!found) throw new Error(`docs/guides/transformers-js.md has no ${language} block with ${text}.`);
  return found;
}
