import { execSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { temporaryFolder } from "../support/folders.js";
import { agrees, blocksOf, ROOT, textOf } from "./pages.js";

/** Makes the edits of a diff. Each starts with `# FILE`; one without lines of context goes at the end of the file. */
function applyEdits(folder, diff) {
  for (const edit of diff.split(/^# /m).slice(1)) {
    const [name, ...lines] = edit.trimEnd().split("\n");
    const side = (mark) => lines.flatMap((line) => (line[0] === mark ? [] : `${line.slice(1)}\n`)).join("");
    const file = join(folder, name);
    const before = side("+");
    const after = side("-");
    const stored = existsSync(file) ? readFileSync(file, "utf8") : "";
    // The formatter pads the cells of a table to widths that any edit may change.
    const text = name.endsWith(".md") ? stored.replace(/ +\|/g, " |") : stored;
    if (before) expect(text.split(before), `${name} must hold the context once`).toHaveLength(2);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, before ? text.replace(before, () => after) : text + after);
  }
}

test("following CONTRIBUTING.md in a copy of the project adds all that it walks through", () => {
  const copy = temporaryFolder();
  const filter = (path) => !/[\\/]node_modules$/.test(path);
  for (const name of readdirSync(ROOT).filter((name) => !/^(\.(?!gitignore)|dist$|build$)/.test(name)))
    cpSync(join(ROOT, name), join(copy, name), { recursive: true, filter });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"), "junction");

  const blocks = blocksOf(textOf("CONTRIBUTING.md")).filter(
    ({ kind, language, runs }) => runs && (kind !== "text" || language === "diff"),
  );
  expect(blocks.length).toBeGreaterThan(4);
  for (const { kind, language, code, output } of blocks) {
    if (language === "diff") applyEdits(copy, code);
    else {
      expect(kind).toBe("shell");
      // The copy shares node_modules, which a script that installs would empty.
      expect(code).not.toMatch(/npm (?!run (build|docs|format)\b)/);
      const options = { cwd: copy, env: { ...process.env, TRACEFUSE_GPU: "off" }, encoding: "utf8" };
      const printed = execSync(`set -e\n${code}`, { ...options, stdio: "pipe" });
      if (output !== undefined && !agrees(printed, output)) expect(printed).toBe(output);
    }
  }
  const report = readFileSync(join(copy, "docs/reference/api-report.txt"), "utf8").split("\n");
  expect(report).toEqual(expect.arrayContaining(["lax.cube: (x: TensorLike) => Tensor", "DropSignUnderAbs"]));
}, 300_000);
