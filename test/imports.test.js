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
    "library",
  ],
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
  fflate: ["formats/arrays/zip.ts", "formats/arrays/npz.ts"],
  "@viz-js/viz": ["cli"],
  "@bufbuild/protobuf": ["formats"],
  snappyjs: ["formats/checkpoint"],
  node: [
    "cli",
    "vite",
    "examples",
    "formats/bytes/disk.ts",
    "formats/checkpoint",
    "formats/onnx/file.ts",
    "formats/tensorflow/load.ts",
  ],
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

function violations(file, text) {
  const folder = Object.keys(ALLOWED).find((candidate) => within(file, candidate));
  const specifiers = [...text.matchAll(/(?:^(?:import|export|\}) [^\n"`]*from |^import |\bimport\()"([^"]+)"/gm)].map(
    (match) => match[1],
  );
  return specifiers.filter((specifier) => {
    if (!specifier.startsWith("."))
      return !PACKAGES[/^(?:@[^/]+\/)?[^:/]+/.exec(specifier)[0]]?.some((place) => within(file, place));
    const target = posix.join(posix.dirname(file), specifier);
    const shared = folder === "examples" ? [] : ["runtime"];
    return ![folder, ...shared, ...ALLOWED[folder]].some((allowed) => within(target, allowed));
  });
}

test("every import keeps to the folder table of docs/architecture.md", () => {
  const files = ["runtime", "compiler", "library", "formats", "cli", "vite", "examples", "playground"].flatMap(
    (folder) =>
      readdirSync(new URL(folder, root), { recursive: true })
        .filter((name) => name.endsWith(".ts"))
        .map((name) => `${folder}/${name.replaceAll("\\", "/")}`),
  );
  expect(files.length).toBeGreaterThan(100);
  const found = files.flatMap((file) =>
    violations(file, readFileSync(new URL(file, root), "utf8")).map((bad) => `${file}: ${bad}`),
  );
  expect(found).toEqual([]);
});

test("the check sees an import that breaks the table", () => {
  expect(violations("runtime/a.ts", 'import { x } from "../compiler/ir/dim.ts";')).toHaveLength(1);
  expect(violations("compiler/ir/a.ts", 'import {\n  x,\n} from "../ops/index.ts";')).toHaveLength(1);
  expect(violations("library/a.ts", 'const fs = await import("node:fs");')).toHaveLength(1);
  expect(violations("compiler/kernels/a.ts", 'import binaryen from "binaryen";')).toHaveLength(1);
});
