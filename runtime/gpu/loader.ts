import { bytesPerElement, viewOf } from "../arrays.ts";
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
import { Gpu, gpuBytes, type Lease, requestAdapter, requestDevice } from "./device.ts";
import type { GpuModelManifest } from "./manifest.ts";
import { gpuBackend } from "./model.ts";
import type { GpuProgram } from "./program.ts";
import { GpuSession } from "./session.ts";
import { tuneWebGpu as tune } from "./tuning/queue.ts";

// The entry point of the runtime that scripts/build.js bundles into a WebGPU artefact. That script drops the statements
// labelled OPTIONAL from artefacts that do not need them.

export { unload } from "../artefact/model.ts";

export async function tuneWebGpu(): Promise<void> {
  OPTIONAL: await tune();
}

type GpuArtefact = Artefact<GpuModelManifest & { readonly offsets: readonly number[] }> & { readonly wgsl: Asset };

interface LoadOptions {
  readonly device?: GPUDevice;
  readonly wgsl?: unknown;
  readonly weights?: unknown;
}

const OPTIONS = ["device", "wgsl", "weights"];

// The driver keeps a copy of each upload until the GPU has taken it. To bound that memory, `load` waits after this many
// bytes.
const UNSENT_BYTES = 16 * 2 ** 20;

/** Writes each piece of the weights file into the `buffers` of the constants that it overlaps. */
function weightsReader({ manifest, weights }: GpuArtefact, gpu: Gpu, buffers: readonly Lease[]): WeightsReader {
  return new WeightsReader(weights, manifest, (piece, offset) => {
    for (const [i, { dtype, weight, length }] of manifest.constants.entries()) {
      const size = bytesPerElement(dtype);
      const start = manifest.offsets[weight] - offset;
      const first = Math.max(-start / size, 0);
      const end = Math.min((piece.length - start) / size, length);
      if (first >= end) continue;
      const address = piece.byteOffset + start + first * size;
      gpu.write(buffers[i], dtype, viewOf(dtype, piece.buffer, address, end - first), first);
    }
  });
}

/** Starts loading a model. If loading fails, `close` frees what has been allocated. */
function beginModel(artefact: GpuArtefact, device: GPUDevice, ownsDevice: boolean) {
  const { manifest, wgsl } = artefact;
  const session = new GpuSession(new Gpu(device));
  const buffers = manifest.constants.map(({ dtype, length }) => session.gpu.acquireExactly(gpuBytes(dtype, length)));
  const close = (): void => {
    session.close();
    for (const lease of buffers) session.gpu.destroy(lease);
    if (ownsDevice) device.destroy();
  };
  function compile(supplied: unknown): GpuProgram {
    const source = supplied ?? wgsl.inline;
    const code = typeof source === "string" ? source : new TextDecoder().decode(bytesOf(wgsl, "wgsl", source));
    if (!code.trimEnd().endsWith(manifest.moduleStamp)) throw loadFailure(diagnoseAsset(wgsl, code));
    return session.load({ ...manifest, code, buffers });
  }
  return { reader: weightsReader(artefact, session.gpu, buffers), compile, close };
}

export function loadSync(artefact: GpuArtefact, options: LoadOptions = {}): object {
  checkOptionNames(options, OPTIONS);
  const { reader, compile, close } = beginModel(artefact, options.device as GPUDevice, false);
  try {
    const program = compile(options.wgsl);
    reader.push(bytesOf(artefact.weights, "weights", options.weights));
    reader.end();
    return createModel(program.functions, gpuBackend(program, close));
  } catch (error) {
    close();
    throw error;
  }
}

export async function load(artefact: GpuArtefact, options: LoadOptions = {}): Promise<object> {
  checkOptionNames(options, OPTIONS);
  const advice = 'Pass one as load({ device }); in Node the package "webgpu" provides it.';
  const device =
    options.device ?? (await requestDevice(await requestAdapter(globalThis.navigator?.gpu, advice), advice));
  try {
    return await loadOn(device, artefact, options);
  } catch (error) {
    if (!options.device) device.destroy();
    throw error;
  }
}

async function loadOn(device: GPUDevice, artefact: GpuArtefact, options: LoadOptions): Promise<object> {
  const isCode = typeof options.wgsl === "string" && options.wgsl.includes("\n");
  const wgsl = isCode ? options.wgsl : await fetchAsset(artefact.wgsl, "wgsl", options.wgsl, artefact.importer);
  const { reader, compile, close } = beginModel(artefact, device, !options.device);
  try {
    // The shaders compile while the weights are read.
    const program = compile(wgsl);
    let unsent = 0;
    await streamAsset(artefact.weights, "weights", options.weights, artefact.importer, async (chunk) => {
      reader.push(chunk);
      unsent += chunk.length;
      if (unsent < UNSENT_BYTES) return;
      unsent = 0;
      device.queue.submit([]);
      await device.queue.onSubmittedWorkDone();
    });
    reader.end();
    const failure = await program.compiled;
    if (failure) throw failure;
    return createModel(program.functions, gpuBackend(program, close));
  } catch (error) {
    close();
    throw error;
  }
}
