import { DTYPES, type DType } from "../../compiler/ir/dtype.ts";
import { checkDType, checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { bitcastConvertType, complex } from "../lax/index.ts";
import { imag, real, stack } from "../np/index.ts";
import { mayEqual, reshape } from "../primitives/views.ts";
import { reject, required, shapeText, withShape } from "./inputs.ts";

export interface BitcastOptions {
  /** The dtype of the result. */
  readonly type: DType;
}

// A complex64 is its real part and then its imaginary part, and each of those is a float32.
const PART_BITS = 32;

function fromComplex(x: Tensor, type: DType): Tensor {
  const parts = bitcastConvertType(stack([real(x), imag(x)], { axis: -1 }), type);
  const { bits } = DTYPES[type];
  return bits < PART_BITS ? reshape(parts, [...x.type.shape, (2 * PART_BITS) / bits]) : parts;
}

function toComplex(x: Tensor): Tensor {
  const { bits } = DTYPES[x.dtype];
  const pieces = bits < PART_BITS ? reshape(x, [...x.type.shape.slice(0, -1), 2, PART_BITS / bits]) : x;
  const parts = bitcastConvertType(pieces, "float32");
  return complex(parts.get("...", 0), parts.get("...", 1));
}

/**
 * Reinterprets the little-endian bytes of `input` as another dtype. A narrower one adds a last axis, and a wider one
 * removes it.
 */
export function Bitcast(input: TensorLike, options: BitcastOptions): Tensor {
  const caller = "tf.Bitcast";
  const type = checkDType(caller, required(caller, "type", checkOptions(caller, options, ["type"]).type));
  let x = toTensor(caller, input);
  const refusal = `Cannot bitcast from ${x.dtype} to ${type}`;
  if (x.dtype === "bool" || type === "bool") reject(caller, "dtype-mismatch", `${refusal}. Use astype`);
  if (x.dtype === type) return x;
  const { shape } = x.type;
  const count = DTYPES[type].bits / DTYPES[x.dtype].bits;
  if (count > 1) {
    if (!mayEqual(shape.at(-1) ?? 1, count))
      reject(caller, "shape-mismatch", `${refusal}: the shape ${shapeText(shape)} must end in ${count}`);
    x = withShape(x, shape.with(-1, count));
  }
  if (x.dtype === "complex64") return fromComplex(x, type);
  return type === "complex64" ? toComplex(x) : bitcastConvertType(x, type);
}
