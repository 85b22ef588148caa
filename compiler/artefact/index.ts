import type { WasmArtefactManifest } from "../../runtime/wasm-loader.ts";
import { withWasm } from "../codegen-wasm/module.ts";
import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { portable } from "../kernels/manifest.ts";
import { hashBytes } from "../kernels/weights.ts";
import type { CompilerOptions } from "../options.ts";
import { programOf } from "../pipeline.ts";
import { assetSource, stringLiteral, weightsFile } from "./assets.ts";
import { declarations } from "./declarations.ts";
import { WASM_LOADER } from "./loaders.generated.ts";

export interface ArtefactOptions extends CompilerOptions {
  /** Puts the code and the weights in the `.js` file. */
  readonly inline?: boolean;
}

/** The contents of an artefact's files, by name. */
export type ArtefactFiles = Record<string, Uint8Array | string>;

// Weights of up to this size go in the .js file, where they cost less than a request of their own.
const INLINE_WEIGHT_BYTES = 4096;

function checkMethodNames(names: readonly string[]): void {
  if (names.includes("then"))
    fail("invalid-model", 'A function named "then" would make the model look like a promise. Rename it.');
  const repeated = names.find((name, i) => names.indexOf(name) < i);
  if (repeated !== undefined) fail("invalid-model", `Two functions are named "${repeated}".`);
}

const moduleSource = (
  manifest: object,
  assets: Record<string, string>,
): string => `// Compiled by tracefuse. The .d.ts file beside this one describes it.
${WASM_LOADER}
const artefact = {
  manifest: JSON.parse(${stringLiteral(JSON.stringify(manifest))}),
${Object.entries(assets)
  .map(([name, source]) => `  ${name}: ${source},\n`)
  .join("")}  async readFile(url) {
    const fs = "node:fs/promises";
    return (await import(/* @vite-ignore */ /* webpackIgnore: true */ fs)).readFile(url);
  },
};
export const load = (options) => runtime.load(artefact, options);
export const loadSync = (options) => runtime.loadSync(artefact, options);
`;

/** The files `name.js`, `name.d.ts` and so on, for a model with one method for each of `functions`. */
export function buildArtefact(
  name: string,
  functions: readonly { graph: Graph; doc?: string }[],
  options: ArtefactOptions,
): ArtefactFiles {
  if (options.target === "interpreter") {
    fail("invalid-option", 'The interpreter runs only inside tracefuse, so it has no artefact. Use the target "wasm".');
  }
  checkMethodNames(functions.map(({ graph }) => graph.name));
  const programs = functions.map(({ graph }) => programOf(graph, options));
  const { manifest, wasm, weights } = withWasm(programs, ({ module, layout, functions: manifests, staticBytes }) => {
    module.shrink();
    const moduleStamp = `build ${hashBytes(module.binary()).toString(16)}`;
    module.export("setup", moduleStamp);
    const { bytes, stamp } = weightsFile(layout);
    const manifest: WasmArtefactManifest = {
      functions: manifests.map(portable),
      staticBytes,
      weightBytes: layout.bytes,
      weightsStamp: stamp,
      moduleStamp,
    };
    return { manifest, wasm: module.binary(), weights: bytes };
  });

  const files: ArtefactFiles = {};
  const asset = (file: string, bytes: Uint8Array, inline: boolean | undefined): string => {
    if (!inline) files[file] = bytes;
    return assetSource(file, inline ? bytes : undefined);
  };
  const assets = {
    wasm: asset(`${name}.wasm`, wasm, options.inline),
    weights: asset(`${name}.weights.bin`, weights, options.inline || manifest.weightBytes <= INLINE_WEIGHT_BYTES),
  };
  return {
    [`${name}.js`]: moduleSource(manifest, assets),
    [`${name}.d.ts`]: declarations(
      manifest.functions,
      functions.map(({ doc }) => doc),
    ),
    ...files,
  };
}
