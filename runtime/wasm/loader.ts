import {
  type Artefact,
  type Asset,
  bytesOf,
  checkOptionNames,
  diagnoseAsset,
  fetchAsset,
  loadFailure,
  streamAsset,
} from "../artefact/assets.ts";
import { createModel } from "../artefact/model.ts";
import { WeightsReader } from "../artefact/weights-reader.ts";
import { checkWasmAllowed } from "./allowed.ts";
import { FileWeights } from "./file-weights.ts";
import type { WasmFunctionManifest } from "./frame.ts";
import type { Heap } from "./heap.ts";
import { newMemory } from "./memory.ts";
import { type ArtefactSession, WasmBackend } from "./model.ts";
import { compileRelaxedTiles } from "./relaxed-tiles.ts";
import { WasmSession } from "./session.ts";

// The entry point of the runtime that scripts/build.js bundles into a wasm artefact.

export { unload } from "../artefact/model.ts";

interface WasmModelManifest {
  readonly functions: readonly WasmFunctionManifest[];
  readonly staticBytes: number;
  readonly threads?: number;
}

export type WasmArtefact = Artefact<WasmModelManifest> & { readonly wasm: Asset };

export interface LoadOptions {
  readonly wasm?: unknown;
  readonly weights?: unknown;
}

export type NewSession = (newWeights: (heap: Heap) => FileWeights) => ArtefactSession;

const isModule = (value: unknown): value is WebAssembly.Module =>
  globalThis.WebAssembly && value instanceof WebAssembly.Module;

function checkOptions({ wasm }: WasmArtefact, options: LoadOptions): void {
  checkOptionNames(options, ["wasm", "weights"]);
  if (isModule(options.wasm)) return;
  checkWasmAllowed(`In workerd, import ${wasm.file} and pass it as load({ wasm }).`);
}

function cannotCompile(wasm: Asset, code: Uint8Array, { message }: Error): never {
  throw loadFailure(`Cannot compile ${wasm.file} (${message}). ${diagnoseAsset(wasm, code)}`);
}

/** Starts loading a model: `reader` writes the weights file into memory, and `finish` takes the compiled module. */
function beginModel({ manifest, wasm, weights }: WasmArtefact, newSession: NewSession) {
  const withRoomForWeights = () => newSession((heap) => new FileWeights(heap, manifest.staticBytes));
  const first = withRoomForWeights();
  return {
    reader: new WeightsReader(weights, manifest, (piece, offset) => first.weights.bytes.set(piece, offset)),
    finish(module: WebAssembly.Module): object {
      if (!WebAssembly.Module.exports(module).some(({ name }) => name === manifest.moduleStamp)) {
        throw loadFailure(diagnoseAsset(wasm));
      }
      const { functions, threads } = manifest;
      const code = { module, functions, threads, relaxedTiles: compileRelaxedTiles(module) };
      return createModel(functions, new WasmBackend(code, first, withRoomForWeights));
    },
  };
}

const newPlainSession: NewSession = (newWeights) => new WasmSession(newMemory(), newWeights);

export function loadSync(artefact: WasmArtefact, options: LoadOptions = {}, newSession = newPlainSession): object {
  checkOptions(artefact, options);
  const compile = (source: unknown): WebAssembly.Module => {
    if (isModule(source)) return source;
    const code = bytesOf(artefact.wasm, "wasm", source);
    try {
      return new WebAssembly.Module(code);
    } catch (cause) {
      return cannotCompile(artefact.wasm, code, cause as Error);
    }
  };
  const module = compile(options.wasm);
  const { reader, finish } = beginModel(artefact, newSession);
  reader.push(bytesOf(artefact.weights, "weights", options.weights));
  reader.end();
  return finish(module);
}

export async function load(
  artefact: WasmArtefact,
  options: LoadOptions = {},
  newSession = newPlainSession,
): Promise<object> {
  checkOptions(artefact, options);
  const compile = async (source: unknown): Promise<WebAssembly.Module> => {
    if (isModule(source)) return source;
    const code = bytesOf(artefact.wasm, "wasm", source);
    return WebAssembly.compile(code).catch((cause) => cannotCompile(artefact.wasm, code, cause));
  };
  const { reader, finish } = beginModel(artefact, newSession);
  const [module] = await Promise.all([
    fetchAsset(artefact.wasm, "wasm", options.wasm, artefact.importer).then(compile),
    streamAsset(artefact.weights, "weights", options.weights, artefact.importer, (chunk) => reader.push(chunk)),
  ]);
  reader.end();
  return finish(module);
}
