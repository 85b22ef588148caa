import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

const root = new URL("../", import.meta.url);
const compiler = (...folders) => folders.map((folder) => `compiler/${folder}`);
const BELOW_TARGETS = compiler("ir", "loops", "ops", "kernels", "target.ts");

/** What each folder may import, beside itself and `runtime`. */
const ALLOWED = {
  runtime: [],
  "compiler/ir": [],
  "compiler/loops": compiler("ir"),
  "compiler/ops": compiler("ir", "loops"),
  "compiler/transforms": compiler("ir", "ops"),
  "compiler/passes": compiler("ir", "ops", "target.ts"),
  "compiler/tracing": compiler("ir", "ops"),
  "compiler/kernels": compiler("ir", "loops", "ops", "target.ts"),
  "compiler/codegen-wasm": BELOW_TARGETS,
  "compiler/codegen-wgsl": BELOW_TARGETS,
  compiler: ["compiler"],
  library: ["compiler"],
  formats: [
    ...compiler(
      "ir",
      "loops/math/double/fits.ts",
      "tracing/scopes.ts",
      "tracing/guards.ts",
      "codegen-wasm/binaryen/load.ts",
    ),
    // For the sizes of windows and spectra, which must be those of the primitives.
    ...compiler("ops/primitives/windows.ts", "ops/primitives/fourier/transforms.ts"),
    // For the types of the attributes that the ONNX writer reads.
    ...compiler("ops/primitives/contractions.ts", "ops/primitives/control/scan-form.ts"),
    "library",
  ],
  "ort/compiler": ["compiler", "library", "formats", "ort"],
  "ort/worker/binaryen-module.ts": ["ort", ...compiler("codegen-wasm/binaryen/wasm.generated.ts")],
  ort: [],
  cli: ["compiler", "library", "formats"],
  vite: ["cli"],
  examples: [],
  playground: ["compiler", "library", "cli/viewer/data.ts", "cli/viewer/page"],
};

/** The only places that may import each package. */
const PACKAGES = {
  binaryen: ["compiler/codegen-wasm/binaryen"],
  "ts-morph": ["cli"],
  commander: ["cli"],
  chokidar: ["cli/watch"],
  vite: ["vite"],
  diff: ["cli"],
  fflate: [
    "formats/arrays/zip.ts",
    "formats/arrays/npz.ts",
    "compiler/codegen-wasm/binaryen/load.ts",
    "playground/editor/link.ts",
  ],
  "@viz-js/viz": ["cli"],
  "@bufbuild/protobuf": ["formats"],
  "onnxruntime-common": ["ort"],
  snappyjs: ["formats/checkpoint"],
  node: [
    "cli",
    "vite",
    "examples",
    "formats/bytes/disk.ts",
    "formats/checkpoint",
    "formats/onnx/file.ts",
    "ort/compiler/disk.ts",
    "ort/node",
    "formats/tensorflow/load.ts",
  ],
  "@huggingface/tokenizers": ["examples/chat"],
  pngjs: ["examples/ocr"],
  tracefuse: ["examples", "playground/examples"],
  codemirror: ["playground/editor"],
  "@codemirror/state": ["playground/editor"],
  "@codemirror/autocomplete": ["playground/editor"],
  "@codemirror/lang-javascript": ["playground/editor"],
  "@codemirror/language": ["playground/editor"],
  "@codemirror/lint": ["playground/editor"],
  "@codemirror/view": ["playground/editor"],
  "@lezer/highlight": ["playground/editor"],
  sucrase: ["playground/worker"],
  "@jridgewell/trace-mapping": ["playground/worker"],
};

const within = (path, folder) => path === folder || path.startsWith(`${folder}/`);

const read = (file) => readFileSync(new URL(file, root), "utf8");

/** The text of each source file, by its path. */
const SOURCES = new Map(
  ["runtime", "compiler", "library", "formats", "ort", "cli", "vite", "examples", "playground"].flatMap((folder) =>
    readdirSync(new URL(folder, root), { recursive: true })
      .filter((name) => name.endsWith(".ts"))
      .map((name) => `${folder}/${name.replaceAll("\\", "/")}`)
      .map((file) => [file, read(file)]),
  ),
);

const IMPORT = /(?:^(?:import|export) (type )?(?:\{[^}]*\}|[^\n"`]*) from |^import |\b(import\())"([^"]+)"/gm;

/** The imports in `text`. Only `import type` is erased: `import { type T }` still loads the file. */
const importsIn = (text) =>
  [...text.matchAll(IMPORT)].map(([, type, call, specifier]) => ({ specifier, isStaticValue: !type && !call }));

const resolve = (file, specifier) => posix.join(posix.dirname(file), specifier);

/** The files that are loaded before `file` runs, because it imports them. */
const valueImports = (sources, file) =>
  importsIn(sources.get(file) ?? "")
    .filter(({ specifier, isStaticValue }) => isStaticValue && specifier.startsWith("."))
    .map(({ specifier }) => resolve(file, specifier));

/** A cycle of value imports for each back edge of a depth-first search, as text. */
function cycles(sources) {
  const found = [];
  const finished = new Set();
  const visit = (file, path) => {
    if (path.includes(file)) found.push([...path.slice(path.indexOf(file)), file].join(" -> "));
    else if (!finished.has(file)) {
      for (const imported of valueImports(sources, file)) visit(imported, [...path, file]);
      finished.add(file);
    }
  };
  for (const file of sources.keys()) visit(file, []);
  return found;
}

/** `entry`, and every file that loading it loads. */
function loadedBy(entry) {
  const loaded = new Set([entry]);
  for (const file of loaded) for (const imported of valueImports(SOURCES, file)) loaded.add(imported);
  return loaded;
}

function violations(file, text) {
  const folder = Object.keys(ALLOWED).find((candidate) => within(file, candidate));
  const specifiers = importsIn(text).map(({ specifier }) => specifier);
  return specifiers.filter((specifier) => {
    if (!specifier.startsWith("."))
      return !PACKAGES[/^(?:@[^/]+\/)?[^:/]+/.exec(specifier)[0]]?.some((place) => within(file, place));
    const target = resolve(file, specifier);
    const shared = folder === "examples" ? [] : ["runtime"];
    return ![folder, ...shared, ...ALLOWED[folder]].some((allowed) => within(target, allowed));
  });
}

test("every import keeps to the folder table of docs/architecture.md", () => {
  expect(SOURCES.size).toBeGreaterThan(100);
  const found = [...SOURCES].flatMap(([file, text]) => violations(file, text).map((bad) => `${file}: ${bad}`));
  expect(found).toEqual([]);
});

test("the check sees an import that breaks the table", () => {
  expect(violations("runtime/a.ts", 'import { x } from "../compiler/ir/dim.ts";')).toHaveLength(1);
  expect(violations("compiler/ir/a.ts", 'import {\n  x,\n} from "../ops/index.ts";')).toHaveLength(1);
  expect(violations("library/a.ts", 'const fs = await import("node:fs");')).toHaveLength(1);
  expect(violations("compiler/kernels/a.ts", 'import binaryen from "binaryen";')).toHaveLength(1);
});

test("no file imports a value from itself, directly or through other files", () => {
  expect(cycles(SOURCES)).toEqual([]);
});

test.each([
  ['import { a } from "../a.ts";', true],
  ['import {\n  a,\n  type A,\n} from "../a.ts";', true],
  ['import { type A } from "../a.ts";', true],
  ['import * as a from "../a.ts";', true],
  ['export * from "../a.ts";', true],
  ['import "../a.ts";', true],
  ['import type {\n  A,\n} from "../a.ts";', false],
  ['export type { A } from "../a.ts";', false],
  ['const { a } = await import("../a.ts");', false],
])("the check tells whether %j closes a cycle", (text, closes) => {
  const sources = new Map([
    ["a.ts", 'import { b } from "./b.ts";'],
    ["b.ts", 'export { c as b } from "./below/c.ts";'],
    ["below/c.ts", text],
  ]);
  expect(cycles(sources)).toEqual(closes ? ["a.ts -> b.ts -> below/c.ts -> a.ts"] : []);
});

test("every entry and command that loads Tensor also attaches its methods", () => {
  const built = Object.values(JSON.parse(read("package.json")).exports).flatMap((entry) => entry.default ?? []);
  const entries = built.map((file) => file.replace(/^\.\/dist\/(.*)\.js$/, "$1.ts"));
  const commands = [...SOURCES.keys()].filter((file) => within(file, "cli/commands"));
  const users = [...entries, ...commands].filter((file) => loadedBy(file).has("library/core/tensor.ts"));
  expect(users).toEqual(expect.arrayContaining(["library/index.ts", "formats/io.ts", "cli/commands/run.ts"]));
  expect(users.filter((file) => !loadedBy(file).has("library/install.ts"))).toEqual([]);
});
