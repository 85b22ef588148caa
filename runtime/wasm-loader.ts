import { type Asset, bytesOf, fetchAsset, loadFailure, unwrapWeights } from "./assets.ts";
import { TracefuseError } from "./errors.ts";
import { createModel, type WasmModelManifest } from "./wasm-model.ts";

// The entry of the code that every wasm artefact carries.

export interface WasmArtefactManifest extends WasmModelManifest {
  /** A hash of the weights. */
  readonly weightsStamp: number;
  readonly weightBytes: number;
  /** The name of an export that only this build's module has. */
  readonly moduleStamp: string;
}

export interface WasmArtefact {
  readonly manifest: WasmArtefactManifest;
  readonly wasm: Asset;
  readonly weights: Asset;
  readFile(url: URL): Promise<Uint8Array>;
}

interface LoadOptions {
  readonly wasm?: unknown;
  readonly weights?: unknown;
}

function checkOptions(options: LoadOptions): void {
  const unknown = Object.keys(options).find((name) => name !== "wasm" && name !== "weights");
  if (unknown)
    throw new TracefuseError("invalid-option", `There is no option "${unknown}". The options are wasm and weights.`);
}

const cannotCompile = ({ file }: Asset, cause: unknown): TracefuseError =>
  loadFailure(
    `Cannot compile ${file}. It may be damaged, or the host may forbid it: allow 'wasm-unsafe-eval', or pass a WebAssembly.Module.`,
    cause,
  );

export function loadSync(artefact: WasmArtefact, options: LoadOptions = {}): object {
  checkOptions(options);
  const { manifest, wasm, weights } = artefact;
  let module = options.wasm;
  if (!(module instanceof WebAssembly.Module)) {
    const bytes = bytesOf(wasm, "wasm", module);
    try {
      module = new WebAssembly.Module(bytes as BufferSource);
    } catch (cause) {
      throw cannotCompile(wasm, cause);
    }
  }
  const compiled = module as WebAssembly.Module;
  if (!WebAssembly.Module.exports(compiled).some(({ name }) => name === manifest.moduleStamp)) {
    throw loadFailure(`${wasm.file} is from another build. Use the file that was written together with the .js file.`);
  }
  const file = bytesOf(weights, "weights", options.weights);
  return createModel(
    manifest,
    compiled,
    unwrapWeights(weights.file, file, manifest.weightsStamp, manifest.weightBytes),
  );
}

export async function load(artefact: WasmArtefact, options: LoadOptions = {}): Promise<object> {
  checkOptions(options);
  const compile = async (source: unknown): Promise<unknown> =>
    source instanceof WebAssembly.Module
      ? source
      : WebAssembly.compile(bytesOf(artefact.wasm, "wasm", source) as BufferSource).catch((cause) => {
          throw cannotCompile(artefact.wasm, cause);
        });
  const [wasm, weights] = await Promise.all([
    fetchAsset(artefact.wasm, "wasm", options.wasm, artefact.readFile).then(compile),
    fetchAsset(artefact.weights, "weights", options.weights, artefact.readFile),
  ]);
  return loadSync(artefact, { wasm, weights });
}
