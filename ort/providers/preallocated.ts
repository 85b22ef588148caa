import type { Tensor } from "onnxruntime-common";
import type { DType, TypedArray } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { ortData } from "../tensors.ts";

// Preallocated outputs: the tensors that the caller passes in `fetches` to receive results.

export function checkPreallocated(name: string, target: Tensor, dtype: DType, dims: readonly number[]): void {
  if (target.type === dtype && String(target.dims) === String(dims)) return;
  throw new TracefuseError(
    target.type === dtype ? "shape-mismatch" : "dtype-mismatch",
    `The output "${name}" is ${dtype}[${dims.join(", ")}], but the tensor for it is ${target.type}[${target.dims.join(", ")}].`,
  );
}

const bytesOf = ({ buffer, byteOffset, byteLength }: ArrayBufferView): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

/** Writes `elements` into `target`, which is on the CPU. */
export function fillTensor(target: Tensor, elements: TypedArray): Tensor {
  bytesOf(target.data as TypedArray).set(bytesOf(ortData(target.type as DType, elements) as TypedArray));
  return target;
}
