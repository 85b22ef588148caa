import {
  type Artefact,
  type Asset,
  bytesOf,
  checkLoadOptions,
  faultOf,
  fetchAsset,
  loadFailure,
  unwrapWeights,
} from "../artefact/assets.ts";
import { checkWasmAllowed } from "./allowed.ts";
import { createModel, type WasmModelManifest } from "./model.ts";
import { type CodeRange, relaxedIfAllowed } from "./relaxed.ts";

// The entry of the code that every wasm artefact carries.

type WasmArtefact = Artefact<WasmModelManifest & { readonly relaxable: readonly CodeRange[] }> & {
  readonly wasm: Asset;
};

interface LoadOptions {
  readonly wasm?: unknown;
  readonly weights?: unknown;
}

const isModule = (value: unknown): value is WebAssembly.Module =>
  globalThis.WebAssembly && value instanceof WebAssembly.Module;

function checkOptions({ wasm }: WasmArtefact, options: LoadOptions): void {
  checkLoadOptions(options, ["wasm", "weights"]);
  if (isModule(options.wasm)) return;
  checkWasmAllowed(`In workerd, import ${wasm.file} and pass it as load({ wasm }).`);
}

const codeOf = ({ wasm, manifest }: WasmArtefact, supplied: unknown) =>
  relaxedIfAllowed(bytesOf(wasm, "wasm", supplied), manifest.relaxable);

function cannotCompile(wasm: Asset, code: Uint8Array, { message }: Error): never {
  throw loadFailure(`Cannot compile ${wasm.file} (${message}). ${faultOf(wasm, code)}`);
}

function modelOf({ manifest, wasm, weights }: WasmArtefact, module: WebAssembly.Module, supplied: unknown): object {
  if (!WebAssembly.Module.exports(module).some(({ name }) => name === manifest.moduleStamp)) {
    throw loadFailure(faultOf(wasm));
  }
  return createModel(manifest, module, unwrapWeights(weights, supplied, manifest));
}

export function loadSync(artefact: WasmArtefact, options: LoadOptions = {}): object {
  checkOptions(artefact, options);
  const compile = (source: unknown): WebAssembly.Module => {
    if (isModule(source)) return source;
    const code = codeOf(artefact, source);
    try {
      return new WebAssembly.Module(code);
    } catch (cause) {
      return cannotCompile(artefact.wasm, code, cause as Error);
    }
  };
  return modelOf(artefact, compile(options.wasm), options.weights);
}

export async function load(artefact: WasmArtefact, options: LoadOptions = {}): Promise<object> {
  checkOptions(artefact, options);
  const compile = async (source: unknown): Promise<WebAssembly.Module> => {
    if (isModule(source)) return source;
    const code = codeOf(artefact, source);
    return WebAssembly.compile(code).catch((cause) => cannotCompile(artefact.wasm, code, cause));
  };
  const [module, weights] = await Promise.all([
    fetchAsset(artefact.wasm, "wasm", options.wasm, artefact.importer).then(compile),
    fetchAsset(artefact.weights, "weights", options.weights, artefact.importer),
  ]);
  return modelOf(artefact, module, weights);
}
