import { readFileSync } from "node:fs";
import * as ort from "tracefuse/ort";
import { onTestFinished, vi } from "vitest";
import { referencePath } from "../../conformance/shared.js";
import { WasmProvider } from "../../ort/providers/wasm.ts";

/** A session that is released when the test ends. It compiles anew, on one thread unless `options` ask for more. */
export async function openSession(model, options) {
  ort.env.tracefuse.cache = false;
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 1, ...options });
  onTestFinished(() => session.release());
  return session;
}

/** Watches the sessions on wasm of this test: how many variants they have loaded, and the heap of the last. */
export function watchWasm() {
  const { mock, mockRestore } = vi.spyOn(WasmProvider.prototype, "load");
  onTestFinished(() => mockRestore());
  return { variants: () => mock.calls.flatMap(([variants]) => variants).length, heap: () => mock.contexts.at(-1).heap };
}

export const referenceModel = (name, file = "model.onnx") => readFileSync(referencePath(`onnx-models/${name}/${file}`));

export const float32 = (values, dims) => new ort.Tensor("float32", Float32Array.from(values), dims);
export const int64 = (values, dims) => new ort.Tensor("int64", BigInt64Array.from(values, BigInt), dims);
