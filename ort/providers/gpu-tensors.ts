import type { Tensor } from "onnxruntime-common";
import type { DType } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { gpuBytes, type Lease } from "../../runtime/gpu/device.ts";
import type { GpuStorage } from "../../runtime/gpu/storage.ts";
import { detachStorage, ortData, residentOutputs, SharedStorage, type TensorClass } from "../tensors.ts";

/** The dtypes that lie in a buffer as ONNX Runtime has them. Here every narrower element takes 32 bits. */
const SAME_LAYOUT: readonly DType[] = ["float32", "int32", "uint32", "int64"];

function checkLayout(label: string, dtype: DType): void {
  if (SAME_LAYOUT.includes(dtype)) return;
  const reason = `${label} is ${dtype}, but only a GPU buffer of ${SAME_LAYOUT.join(", ")} can be shared with other code.`;
  throw new TracefuseError("unsupported-dtype", reason);
}

/** A buffer of the caller's, as a lease that no pool ever takes. */
export function callersLease(label: string, buffer: GPUBuffer, dtype: DType, length: number): Lease {
  checkLayout(label, dtype);
  // Kernels read whole vectors. ONNX Runtime asks the same of a buffer.
  const bytes = Math.ceil(gpuBytes(dtype, length) / 16) * 16;
  if (buffer.size >= bytes) return { buffer, age: -1, key: "", bytes: buffer.size };
  const reason = `${label} needs a GPU buffer of ${bytes} bytes, a multiple of 16, but has one of ${buffer.size}.`;
  throw new TracefuseError("invalid-argument", reason);
}

/** An output that stays on the GPU, and takes `storage` over. */
export function gpuTensor(Base: TensorClass, storage: GpuStorage, dims: readonly number[]): Tensor {
  const { dtype } = storage;
  const shared = new SharedStorage(storage);
  // onnxruntime-common would refuse some dtypes, so it is told the real one afterwards.
  const tensor: Tensor = Base.fromGpuBuffer(storage.lease.buffer, {
    dataType: "float32",
    dims,
    async download() {
      const data = ortData(dtype, await storage.read());
      // From now on it is a tensor on the CPU, whose data the caller may change.
      detachStorage(tensor);
      return data as Float32Array;
    },
    dispose() {
      detachStorage(tensor);
      shared.release();
    },
  });
  Object.assign(tensor, { type: dtype });
  const plainBuffer = (): unknown => Reflect.get(Base.prototype, "gpuBuffer", tensor);
  Object.defineProperty(tensor, "gpuBuffer", {
    get() {
      checkLayout("This output", dtype);
      // A cache has gaps between its rows, and shares its buffer, until other code asks for that.
      return residentOutputs.has(tensor) ? storage.expose() : plainBuffer();
    },
  });
  residentOutputs.set(tensor, shared);
  return tensor;
}
