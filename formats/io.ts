import { isDType, NUMBER_DTYPE } from "../compiler/ir/dtype.ts";
import { fail } from "../compiler/ir/location.ts";
import { describe } from "../library/core/arguments.ts";
import { checkTensorSize } from "../library/core/data.ts";
import { toTensor } from "../library/core/operands.ts";
import { dataOf, tensorOf } from "../library/core/tensor.ts";
import type { Tensor, TensorLike } from "../library/index.ts";
import type { TypedArray } from "../runtime/arrays.ts";
import { formatNpy, parseNpy } from "./npy.ts";

function checkBytes(caller: string, bytes: unknown): Uint8Array {
  if (ArrayBuffer.isView(bytes)) return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength);
  if (bytes instanceof ArrayBuffer) return new Uint8Array(bytes);
  const wanted = "the bytes of a file, as a Uint8Array or an ArrayBuffer";
  const got = typeof bytes === "string" ? "a string" : describe(bytes);
  return fail("invalid-argument", `${caller} needs ${wanted}, but got ${got}.`);
}

/** The tensor in the bytes of a NumPy .npy file. */
export function readNpy(bytes: Uint8Array | ArrayBuffer): Tensor {
  const { dtype, shape, data } = parseNpy(checkBytes("readNpy", bytes), "The file given to readNpy");
  if (!isDType(dtype) || dtype === NUMBER_DTYPE) {
    const advice = `Convert it before saving, with astype("${dtype.includes("int") ? "int32" : "float32"}").`;
    return fail("unsupported-dtype", `The file given to readNpy holds ${dtype}, which a tensor cannot. ${advice}`);
  }
  checkTensorSize(dtype, shape);
  return tensorOf({ dtype, shape, data: data as TypedArray });
}

/** The bytes of a NumPy .npy file that holds `tensor`. */
export function writeNpy(tensor: TensorLike): Uint8Array {
  return formatNpy(dataOf(toTensor("writeNpy", tensor)));
}
