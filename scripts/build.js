// Builds dist/: first the loaders that artefacts carry and the viewer's page, as text, and then the package.
import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));

/** The entry of each piece, and the variable that holds its exports. */
const LOADERS = {
  WASM_LOADER: ["runtime/wasm/loader.ts", "runtime"],
  GPU_LOADER: ["runtime/gpu/loader.ts", "runtime"],
  TIMEOUT: ["runtime/timeout.ts", "timeout"],
  THREADS: ["runtime/threads/loader.ts", "threads"],
  LOG_READER: ["runtime/log.ts", "log"],
  COUNTS: ["runtime/counts.ts", "counts"],
  GPU_STATE: ["runtime/gpu/carried.ts", "state"],
  GPU_FLOW: ["runtime/gpu/flow.ts", "flow"],
  BASE64: ["runtime/artefact/base64.ts", "base64"],
};

/** The part of runtime/ that `entry` needs, as a script that defines `variable`. */
function bundle(entry, variable) {
  const options = { bundle: true, minify: true, format: "esm", target: "es2022", write: false, absWorkingDir: root };
  const { text } = buildSync({ ...options, entryPoints: [entry] }).outputFiles[0];
  const body = text
    .trim()
    .replace(/export\{(.*)\};$/, (_, list) => `return{${list.replace(/([\w$]+) as (\w+)/g, "$2:$1")}}`);
  return `const ${variable} = (() => {${body}})();`;
}

const constants = Object.entries(LOADERS).map(
  ([name, piece]) => `export const ${name}: string = ${JSON.stringify(bundle(...piece))};\n`,
);
writeFileSync(
  join(root, "compiler/artefact/loaders.generated.ts"),
  `// Made from runtime/ by scripts/build.js.\n${constants.join("")}`,
);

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

const manifest = createRequire(import.meta.url).resolve("typescript/package.json");
const tsc = join(dirname(manifest), JSON.parse(readFileSync(manifest, "utf8")).bin.tsc);
if (process.argv.includes("--clean")) rmSync(join(root, "dist"), { recursive: true, force: true });
execFileSync(process.execPath, [tsc], { cwd: root, stdio: ["ignore", 2, 2] });
chmodSync(join(root, "dist/cli/main.js"), 0o755);
