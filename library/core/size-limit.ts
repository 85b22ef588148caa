import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { bytesPerElement, storedLength } from "../../runtime/arrays.ts";

/** The most bytes that one tensor may take. */
const MAX_TENSOR_BYTES = 2 ** 31 - 1;

export function checkTensorSize(dtype: DType, shape: readonly number[]): void {
  const bytes = storedLength(dtype, shape) * bytesPerElement(dtype);
  if (bytes <= MAX_TENSOR_BYTES) return;
  fail("limit-exceeded", `A tensor of ${dtype} ${formatShape(shape)} would take ${bytes} bytes. The limit is 2 GiB.`);
}
