// Bundles the compiler of `tracefuse/ort` into the source of a worker, which is kept as a string. Every bundler handles a
// string without configuration. That is not true of a worker file, Binaryen's top-level await, or its imports of Node.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const BINARYEN = createRequire(import.meta.url).resolve("binaryen");

/** The folders whose code decides what is compiled, and how that is stored and run. */
const VERSIONED = ["runtime", "compiler", "library", "formats", "ort"];

function replaceOnce(text, pattern, replacement) {
  const found = text.match(new RegExp(pattern, "g")) ?? [];
  if (found.length !== 1) throw new Error(`Binaryen's index.js has changed: it has ${found.length} of ${pattern}.`);
  return text.replace(pattern, replacement);
}

/**
 * Binaryen's package holds its wasm as a template literal of 14 MB, and two thirds of the time that importing it takes go
 * into scanning and decoding that. This takes the two apart. The script that is left exports Emscripten's factory, uncalled.
 */
function splitBinaryen() {
  const whole = readFileSync(BINARYEN, "utf8");
  const begin = whole.indexOf("`\\0asm");
  if (begin < 0) throw new Error("Binaryen's index.js has changed: it holds no wasm.");
  let end = begin + 1;
  while (whole[end] !== "`") end += whole[end] === "\\" ? 2 : 1;
  let script = `${whole.slice(0, begin)}""${whole.slice(end + 1)}`;
  script = replaceOnce(
    script,
    /var \S+=await (\w+)\(\),\S+;export\{\S+ as default\};/,
    "const factory: unknown = $1; export default factory;",
  );
  script = replaceOnce(script, /globalThis\.process\?\.versions\?\.node/, "false");
  script = replaceOnce(script, /await import\("node:module"\)/, "{}");
  script = script.replaceAll("import.meta.url", '""');
  const wasm = () => {
    const text = new Function(`return ${whole.slice(begin, end + 1)}`)();
    // This is how Emscripten decodes it.
    const bytes = Uint8Array.from(text, (character) => (~character.charCodeAt(0) >> 8) & character.charCodeAt(0));
    if (!WebAssembly.validate(bytes)) throw new Error("Binaryen's index.js has changed: its wasm does not decode.");
    return bytes;
  };
  return { script, wasm, digest: createHash("sha256").update(whole).digest("hex") };
}

/** An expression whose value has the method `serve`. In Node it needs a `require`, for the modules that ort/node/index.ts lists. */
function bundleWorker(root) {
  const { outputFiles } = buildSync({
    entryPoints: [join(root, "ort/compiler/serve.ts")],
    bundle: true,
    minify: true,
    format: "iife",
    globalName: "worker",
    target: "es2022",
    define: { "import.meta.url": "undefined" },
    external: ["node:fs", "node:path", "node:util"],
    write: false,
  });
  return `(() => {${outputFiles[0].text}\nreturn worker})()`;
}

function sourceDigest(root, ...more) {
  const hash = createHash("sha256");
  for (const folder of VERSIONED) {
    const names = readdirSync(join(root, folder), { recursive: true }).filter((name) =>
      /(?<!generated)\.ts$/.test(name),
    );
    for (const name of names.sort()) hash.update(readFileSync(join(root, folder, name)));
  }
  for (const text of more) hash.update(text);
  return hash.digest("hex");
}

export function buildCompilerWorker(root) {
  const write = (path, name, value, note = "") =>
    writeFileSync(
      join(root, path),
      `// Made by scripts/build-compiler-worker.js.${note}\nexport const ${name}: string = ${JSON.stringify(value)};\n`,
    );
  const binaryen = splitBinaryen();
  const header = "// @ts-nocheck\n// Made from Binaryen's index.js by scripts/build-compiler-worker.js.\n";
  writeFileSync(join(root, "compiler/codegen-wasm/binaryen/script.generated.ts"), header + binaryen.script);
  const wasmFile = "compiler/codegen-wasm/binaryen/wasm.generated.ts";
  if (!existsSync(join(root, wasmFile)) || !readFileSync(join(root, wasmFile), "utf8").includes(binaryen.digest)) {
    const note = ` Binaryen (Apache-2.0), from the index.js whose SHA-256 is ${binaryen.digest}.`;
    write(wasmFile, "BINARYEN_GZIP_BASE64", gzipSync(binaryen.wasm()).toString("base64"), note);
  }
  const source = bundleWorker(root);
  write("ort/worker/source.generated.ts", "COMPILER_SOURCE", source);
  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  write("ort/cache/version.generated.ts", "BUILD_VERSION", `${version} ${sourceDigest(root, source, binaryen.digest)}`);
}
