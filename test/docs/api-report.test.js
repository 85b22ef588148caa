import { Project } from "ts-morph";
import { expect, test } from "vitest";
import { describeChanges } from "../../scripts/api/changes.js";
import { TypeWriter } from "../../scripts/api/types.js";

/** The report on what /index.d.ts exports. */
function reportOn(files) {
  const project = new Project({ useInMemoryFileSystem: true, skipLoadingLibFiles: true });
  for (const [name, text] of Object.entries(files)) project.createSourceFile(name, text);
  const checker = project.getTypeChecker().compilerObject;
  const exports = checker.getExportsOfModule(project.getSourceFile("/index.d.ts").getSymbol().compilerSymbol);
  const writer = new TypeWriter(checker, new Map(exports.map((symbol) => [symbol, symbol.name])));
  return ["# index", ...exports.flatMap((symbol) => writer.entries(symbol.name, symbol)), ""].join("\n");
}

const withOptions = (members) =>
  reportOn({
    "/a.d.ts": `interface Base { axis?: number }
      export interface Options extends Base { ${members} }
      export type Nested<T> = T | Nested<T>[];`,
    "/index.d.ts": `import type { Nested, Options } from "./a";
      export declare function sum(x: Nested<number>, options?: Options): number;`,
  });
const released = withOptions('mode?: "b" | "a"');

test("the report spells out the private types that an export reaches", () => {
  expect(released).toBe(`# index
sum: (x: sum$1<number>, options?: {
  axis?: number
  mode?: "a" | "b"
}) => number
type sum$1<T> = T | sum$1<T>[]
`);
});

test("moving, renaming and regrouping private things changes nothing", () => {
  const moved = reportOn({
    "/b/c.d.ts": `type Mode = "a" | "b";
      export type Settings = { /** Why. */ mode?: Mode; axis?: number };
      export type Deep<T> = Deep<T>[] | T;`,
    "/index.d.ts": `export declare const sum: (x: import("./b/c").Deep<number>, options?: import("./b/c").Settings) => number;`,
  });
  expect(describeChanges(released, moved)).toBe("");
});

test("a new option is an addition, and a narrower one breaks users", () => {
  const added = describeChanges(released, withOptions('mode?: "b" | "a"; keepdims?: boolean'));
  expect(added).toContain("@@ index\n sum: (x: sum$1<number>, options?: {\n+  keepdims?: boolean\n");
  expect(added).not.toContain("breaks users");
  const narrowed = describeChanges(released, withOptions('mode?: "a"'));
  expect(narrowed).toContain('-  mode?: "a" | "b"\n+  mode?: "a"\n');
  expect(narrowed).toContain("breaks users");
});
