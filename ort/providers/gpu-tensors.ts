import type { Tensor } from "onnxruntime-common";
import type { DType } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { gpuBytes, type Lease, unpooledLease } from "../../runtime/gpu/device.ts";
import type { GpuStorage } from "../../runtime/gpu/storage.ts";
import { detachStorage, ortData, residentOutputs, SharedStorage, type TensorClass } from "../tensors.ts";

/** The dtypes whose GPU layout is the same as ONNX Runtime's. Narrower elements take 32 bits each in tracefuse. */
const SAME_LAYOUT: readonly DType[] = ["float32", "int32", "uint32", "int64"];

function checkLayout(label: string, dtype: DType): void {
  if (SAME_LAYOUT.includes(dtype)) return;
  const reason = `${label} is ${dtype}, but only a GPU buffer of ${SAME_LAYOUT.join(", ")} can be shared with other code.`;
  throw new TracefuseError("unsupported-dtype", reason);
}

/** Checks a GPU buffer that belongs to the caller, and wraps it in a lease that the pool ignores. */
export function callersLease(label: string, buffer: GPUBuffer, dtype: DType, length: number): Lease {
  checkLayout(label, dtype);
  // Kernels read whole vectors. ONNX Runtime asks the same of a buffer.
  const bytes = Math.ceil(gpuBytes(dtype, length) / 16) * 16;
  if (buffer.size >= bytes) return unpooledLease(buffer, buffer.size);
  const reason = `${label} needs a GPU buffer of ${bytes} bytes, a multiple of 16, but has one of ${buffer.size}.`;
  throw new TracefuseError("invalid-argument", reason);
}

/** Returns an output tensor that stays on the GPU. It takes ownership of `storage`. */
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
      // A cache may share its buffer and have gaps between its rows. `expose` gives it a contiguous buffer of its own.
      return residentOutputs.has(tensor) ? storage.expose() : plainBuffer();
    },
  });
  residentOutputs.set(tensor, shared);
  return tensor;
}
