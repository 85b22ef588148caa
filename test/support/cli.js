import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, vi } from "vitest";
import { runCommandLine } from "../../cli/program.ts";

export const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Gives a maker of folders with no node_modules, each holding the fixtures and `files`, and removes them at the end. */
export function useFolders() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "tracefuse-cli-")));
  afterAll(() => rmSync(root, { recursive: true }));
  return (files = {}) => {
    const folder = mkdtempSync(join(root, "my models #"));
    cpSync(fileURLToPath(new URL("../fixtures/cli", import.meta.url)), folder, { recursive: true });
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), content);
    }
    return folder;
  };
}

export const execute = (cwd, program, args) =>
  new Promise((resolve) => {
    execFile(program, args, { cwd }, (error, stdout, stderr) =>
      resolve({ status: error ? error.code : 0, stdout, stderr }),
    );
  });

const words = (line) => line.split(" ").filter(Boolean);

/** Runs the built command in a process of its own. */
export const spawnCli = (folder, line) => execute(folder, process.execPath, [MAIN, ...words(line)]);

/** Runs the command in this process, which is far quicker but cannot load a module as a model. */
export async function callCli(folder, line) {
  const output = { stdout: "", stderr: "" };
  const spies = Object.keys(output).map((stream) =>
    vi.spyOn(process[stream], "write").mockImplementation((text) => {
      output[stream] += text;
      return true;
    }),
  );
  const before = process.cwd();
  process.chdir(folder);
  try {
    return { status: await runCommandLine(words(line)), ...output };
  } finally {
    process.chdir(before);
    for (const spy of spies) spy.mockRestore();
  }
}
