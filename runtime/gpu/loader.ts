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
import type { carryOnGpu } from "./carried.ts";
import { Gpu, requestDevice } from "./device.ts";
import type { GpuModelManifest } from "./manifest.ts";
import { createGpuModel } from "./model.ts";
import { GpuModule } from "./module.ts";
import { type Driver, driveDispatches } from "./submission.ts";

// The entry of the code that every WebGPU artefact carries.

type GpuArtefact = Artefact<GpuModelManifest & { readonly offsets: readonly number[] }> & {
  readonly wgsl: Asset;
  readonly carry?: typeof carryOnGpu;
  readonly drive?: Driver;
};

interface LoadOptions {
  readonly device?: GPUDevice;
  readonly wgsl?: unknown;
  readonly weights?: unknown;
}

const OPTIONS = ["device", "wgsl", "weights"];

function instantiate(
  { manifest, wgsl, weights, drive = driveDispatches }: GpuArtefact,
  options: LoadOptions,
): GpuModule {
  const source = options.wgsl ?? wgsl.inline?.();
  const text = typeof source === "string" ? source : new TextDecoder().decode(bytesOf(wgsl, "wgsl", source));
  if (!text.trimEnd().endsWith(manifest.moduleStamp)) throw loadFailure(faultOf(wgsl, text));
  const unwrapped = unwrapWeights(weights, options.weights, manifest);
  // A view of elements must start at a multiple of their size, which a Node buffer need not.
  const bytes = unwrapped.byteOffset % 8 === 0 ? unwrapped : new Uint8Array(unwrapped);
  return new GpuModule(new Gpu(options.device as GPUDevice), drive, manifest, text, (position) =>
    bytes.subarray(manifest.offsets[position]),
  );
}

export function loadSync(artefact: GpuArtefact, options: LoadOptions = {}): object {
  checkLoadOptions(options, OPTIONS);
  return createGpuModel(artefact.manifest, instantiate(artefact, options), artefact.carry);
}

export async function load(artefact: GpuArtefact, options: LoadOptions = {}): Promise<object> {
  checkLoadOptions(options, OPTIONS);
  const advice = 'Pass one as load({ device }); in Node the package "webgpu" provides it.';
  const isCode = typeof options.wgsl === "string" && options.wgsl.includes("\n");
  const [device, wgsl, weights] = await Promise.all([
    options.device ?? requestDevice(globalThis.navigator?.gpu, advice),
    isCode ? options.wgsl : fetchAsset(artefact.wgsl, "wgsl", options.wgsl, artefact.importer),
    fetchAsset(artefact.weights, "weights", options.weights, artefact.importer),
  ]);
  const module = instantiate(artefact, { device, wgsl, weights });
  const failure = await module.compiled;
  if (failure) throw failure;
  return createGpuModel(artefact.manifest, module, artefact.carry);
}
