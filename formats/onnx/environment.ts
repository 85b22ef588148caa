import { type DType, isHalf } from "../../compiler/ir/dtype.ts";
import { cast } from "../../library/core/operands.ts";
import { Tensor } from "../../library/core/tensor.ts";
import { widened } from "../imported/half-floats.ts";
import type { GraphNode, Slot } from "./graph.ts";
import type { OnnxValue } from "./values.ts";

/**
 * The value of each slot during one run of a model. Ops compute 16-bit floats in float32, so this also tracks the dtype
 * that each value has in the model, in order to round it at an output.
 */
export class Environment {
  readonly #values = new Map<Slot, OnnxValue>();
  /** For each slot that holds floats, its 16-bit dtype in the model, or `null` if it is float32 or float64 there. */
  readonly #floats = new Map<Slot | undefined, DType | null>();

  /** Returns the PRNG key of a random node for this run. */
  readonly keyOf: (node: GraphNode) => Tensor;

  constructor(keyOf: (node: GraphNode) => Tensor) {
    this.keyOf = keyOf;
  }

  has(slot: Slot): boolean {
    return this.#values.has(slot);
  }

  /** If `value` is float32, its dtype in the model is that of the first of `sources` that holds floats. */
  set(slot: Slot, value: OnnxValue, sources: readonly (Slot | undefined)[] = []): void {
    this.#values.set(slot, value);
    const dtype = value?.dtype;
    if (dtype && isHalf(dtype)) this.#floats.set(slot, dtype);
    else if (dtype === "float64") this.#floats.set(slot, null);
    else if (dtype === "float32") {
      const source = sources.find((other) => this.#floats.has(other));
      this.#floats.set(slot, this.#floats.get(source) ?? null);
    }
  }

  /** The value as an op receives it: a 16-bit float is widened to float32. */
  get(slot: Slot): OnnxValue {
    const value = this.#values.get(slot);
    return value instanceof Tensor ? widened(value) : value;
  }

  /** The value in the dtype that it has in the model. */
  getDeclared(slot: Slot): OnnxValue {
    const value = this.#values.get(slot);
    const half = this.#floats.get(slot);
    return half && value instanceof Tensor ? cast(value, half) : value;
  }

  /** Drops the value, and keeps its dtype. */
  release(slot: Slot): void {
    this.#values.delete(slot);
  }
}
