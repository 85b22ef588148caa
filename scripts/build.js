// Builds dist/: first the workers, the runtimes that artefacts carry and the viewer's page, as text, and then the package.
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";
import { buildCompilerWorker } from "./build-compiler-worker.js";
import { bundleLibrary } from "./bundle-library.js";
import { addPositionalTypes } from "./positional-types.js";

const root = fileURLToPath(new URL("..", import.meta.url));

/** The runtime of each kind of artefact, by its entry. */
const RUNTIMES = {
  wasm: "runtime/wasm/loader.ts",
  threads: "runtime/threads/loader.ts",
  webgpu: "runtime/gpu/loader.ts",
};

/** `entry` and all that it imports, as one expression whose value is an object of its exports. */
function bundle(entry, dropLabels = []) {
  const options = { bundle: true, minify: true, format: "esm", target: "es2022", write: false, absWorkingDir: root };
  const { text } = buildSync({ ...options, entryPoints: [entry], dropLabels }).outputFiles[0];
  const body = text
    .trim()
    .replace(/export\{(.*)\};$/, (_, list) => `return{${list.replace(/([\w$]+) as (\w+)/g, "$2:$1")}}`);
  return `(() => {${body}})()`;
}

function writeConstant(path, declaration, value) {
  writeFileSync(
    join(root, path),
    `// Made from runtime/ by scripts/build.js.\nexport const ${declaration} = ${JSON.stringify(value)};\n`,
  );
}

writeConstant("runtime/threads/worker.generated.ts", "WORKER_SOURCE: string", bundle("runtime/threads/worker.ts"));
// The statements labelled OPTIONAL read logs, grow caches, pick tiles and time loops.
// Most artefacts do none of that, and are 1.5 KB smaller without.
const runtimes = Object.entries(RUNTIMES).map(([kind, entry]) => [
  kind,
  { full: bundle(entry), basic: bundle(entry, ["OPTIONAL"]) },
]);
writeConstant("compiler/artefact/loaders.generated.ts", "RUNTIMES", Object.fromEntries(runtimes));

const page = (file) =>
  JSON.stringify(
    buildSync({ entryPoints: [join(root, "cli/viewer/page", file)], bundle: true, minify: true, write: false })
      .outputFiles[0].text,
  );
writeFileSync(
  join(root, "cli/viewer/bundle.generated.ts"),
  `// Made from page/ by scripts/build.js.
export const PAGE_SCRIPT: string = ${page("main.ts")};
export const PAGE_STYLE: string = ${page("style.css")};
`,
);

buildCompilerWorker(root);

const manifest = createRequire(import.meta.url).resolve("typescript/package.json");
const tsc = join(dirname(manifest), JSON.parse(readFileSync(manifest, "utf8")).bin.tsc);
if (process.argv.includes("--clean")) rmSync(join(root, "dist"), { recursive: true, force: true });
execFileSync(process.execPath, [tsc], { cwd: root, stdio: ["ignore", 2, 2] });
await addPositionalTypes(join(root, "dist"));
await bundleLibrary(join(root, "dist"));
// `require("tracefuse/ort")` gets the CommonJS build of onnxruntime-common, and imports the rest at its first `create`.
buildSync({
  entryPoints: [join(root, "dist/ort/index.js")],
  outfile: join(root, "dist/ort/index.cjs"),
  bundle: true,
  format: "cjs",
  platform: "node",
  external: ["onnxruntime-common", "./session.js"],
});
copyFileSync(join(root, "dist/ort/index.d.ts"), join(root, "dist/ort/index.d.cts"));
// The package holds Binaryen's code, so it must hold its licence.
const binaryenFolder = dirname(fileURLToPath(import.meta.resolve("binaryen")));
copyFileSync(join(binaryenFolder, "LICENSE"), join(root, "dist/compiler/codegen-wasm/binaryen/LICENSE"));
chmodSync(join(root, "dist/cli/main.js"), 0o755);
