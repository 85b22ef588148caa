import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { execute } from "../support/cli.js";
import { agrees, blocksOf, PAGES, ROOT, shownInComments, textOf } from "./pages.js";

// The code of CONTRIBUTING.md edits the project, so contributing.test.js runs it in a copy.
const pages = process.env.DOCS_PAGES?.split(",") ?? PAGES.filter((page) => page !== "CONTRIBUTING.md");

let folder;
let results;

// A project that has tracefuse installed. It lies in this one, where it finds the other packages that the docs import.
beforeAll(async () => {
  mkdirSync(join(ROOT, "build"), { recursive: true });
  folder = mkdtempSync(join(ROOT, "build/docs-"));
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/tracefuse"), "junction");
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  const { status, stderr } = await execute(ROOT, process.execPath, ["test/docs/run.js", folder, ...pages]);
  expect(status, stderr).toBe(0);
  results = JSON.parse(readFileSync(join(folder, "results.json"), "utf8"));
}, 300_000);

afterAll(() => rmSync(folder, { recursive: true }));

describe("the code of the docs runs, and prints what they show:", () => {
  const blocks = pages.flatMap((page) =>
    blocksOf(textOf(page))
      .filter(({ kind, checked }) => kind !== "text" && checked)
      .map((block) => [`${page}:${block.line}`, block]),
  );

  test.each(blocks)("%s", (place, { code, output, runs }) => {
    const { printed, failure } = results[place];
    const all = printed.join("");
    if (failure && !output?.includes("TracefuseError")) expect.fail(`${all}\n${failure}`);
    if (!runs) return;
    if (output !== undefined && !agrees(all, output)) expect(all).toBe(output);
    let next = 0;
    for (const shown of shownInComments(code)) {
      next = printed.findIndex((text, i) => i >= next && agrees(text, shown)) + 1;
      if (next === 0) expect.fail(`The page shows ${shown}, but the code prints:\n${all}`);
    }
  });
});

test("the TypeScript of the docs passes a strict check", async () => {
  const files = Object.values(results).flatMap(({ file }) => (file?.endsWith(".ts") ? relative(folder, file) : []));
  const compilerOptions = {
    strict: true,
    noEmit: true,
    target: "es2023",
    module: "nodenext",
    types: ["node", "@webgpu/types"],
    allowImportingTsExtensions: true,
    skipLibCheck: true,
  };
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files }));
  const { status, stdout } = await execute(folder, join(ROOT, "node_modules/.bin/tsc"), []);
  expect(stdout).toBe("");
  expect(status).toBe(0);
});
