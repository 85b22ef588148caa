import type { TypedArray } from "../../runtime/arrays.ts";
import type { GpuConstant } from "../../runtime/gpu/manifest.ts";
import { DTYPES, isInteger } from "../ir/dtype.ts";
import { getOrCompute, memoized } from "../ir/maps.ts";
import { bytesIn, plainWeight, WeightTable } from "../kernels/weights.ts";
import type { Buffer } from "../loops/expr.ts";

/** The constant buffers of a module. */
export class ConstantTable {
  readonly weights = new WeightTable();
  readonly constants: GpuConstant[] = [];
  readonly #numbers = new Map<string, number>();

  /** The number of the constant that holds `elements` for `buffer`. It is added on first use. */
  numberOf(elements: TypedArray, buffer: Buffer): number {
    const data = isPackable(buffer) ? wordsOf(elements) : elements;
    const dtype = isPackable(buffer) ? "uint32" : buffer.dtype;
    const weight = this.weights.positionOf(plainWeight(data));
    const key = `${weight} ${dtype}`;
    return getOrCompute(this.#numbers, key, () => this.constants.push({ dtype, weight, length: data.length }) - 1);
  }
}

/**
 * WGSL has no narrow integers, so each element normally takes a word. A constant is never written, so its elements
 * can share words.
 */
export function isPackable({ dtype, size }: Buffer): boolean {
  const { bits } = DTYPES[dtype];
  return isInteger(dtype) && bits < 32 && ((size as number) * bits) % 32 === 0;
}

const wordsOf = memoized((data: TypedArray): Uint32Array => {
  const bytes = data.byteOffset % 4 === 0 ? bytesIn(data) : bytesIn(data).slice();
  return new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
});
