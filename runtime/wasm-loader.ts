import {
  type Artefact,
  type Asset,
  bytesOf,
  checkLoadOptions,
  fetchAsset,
  fromAnotherBuild,
  loadFailure,
  unwrapWeights,
} from "./assets.ts";
import type { TracefuseError } from "./errors.ts";
import { type CodeRange, relaxedIfAllowed } from "./relaxed.ts";
import { createModel, type WasmModelManifest } from "./wasm-model.ts";

// The entry of the code that every wasm artefact carries.

type WasmArtefact = Artefact<WasmModelManifest & { readonly relaxable: readonly CodeRange[] }> & {
  readonly wasm: Asset;
};

interface LoadOptions {
  readonly wasm?: unknown;
  readonly weights?: unknown;
}

const OPTIONS = ["wasm", "weights"];

const cannotCompile = ({ file }: Asset, cause: unknown): TracefuseError =>
  loadFailure(
    `Cannot compile ${file}. It may be damaged, or the host may forbid it: allow 'wasm-unsafe-eval', or pass a WebAssembly.Module.`,
    cause,
  );

const codeOf = ({ wasm, manifest }: WasmArtefact, supplied: unknown) =>
  relaxedIfAllowed(bytesOf(wasm, "wasm", supplied), manifest.relaxable);

export function loadSync(artefact: WasmArtefact, options: LoadOptions = {}): object {
  checkLoadOptions(options, OPTIONS);
  const { manifest, wasm, weights } = artefact;
  let module = options.wasm;
  if (!(module instanceof WebAssembly.Module)) {
    const bytes = codeOf(artefact, module);
    try {
      module = new WebAssembly.Module(bytes);
    } catch (cause) {
      throw cannotCompile(wasm, cause);
    }
  }
  const compiled = module as WebAssembly.Module;
  if (!WebAssembly.Module.exports(compiled).some(({ name }) => name === manifest.moduleStamp)) {
    throw fromAnotherBuild(`${wasm.file} is`);
  }
  return createModel(manifest, compiled, unwrapWeights(weights, options.weights, manifest));
}

export async function load(artefact: WasmArtefact, options: LoadOptions = {}): Promise<object> {
  checkLoadOptions(options, OPTIONS);
  const compile = async (source: unknown): Promise<unknown> =>
    source instanceof WebAssembly.Module
      ? source
      : WebAssembly.compile(codeOf(artefact, source)).catch((cause) => {
          throw cannotCompile(artefact.wasm, cause);
        });
  const [wasm, weights] = await Promise.all([
    fetchAsset(artefact.wasm, "wasm", options.wasm, artefact.readFile).then(compile),
    fetchAsset(artefact.weights, "weights", options.weights, artefact.readFile),
  ]);
  return loadSync(artefact, { wasm, weights });
}
