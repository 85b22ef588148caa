import { type DType, isHalf } from "../../compiler/ir/dtype.ts";
import { cast } from "../../library/core/operands.ts";
import { Tensor } from "../../library/core/tensor.ts";
import { widened } from "../imported/half-floats.ts";
import type { Slot, Step } from "./graph.ts";
import type { OnnxValue } from "./values.ts";

/** The values of one run of a model. A 16-bit float is read as float32, and its declared dtype is remembered. */
export class Environment {
  readonly #values = new Map<Slot, OnnxValue>();
  /** The slots that hold floats: the 16-bit dtype that each has in the model, or `null` for a wider one. */
  readonly #floats = new Map<Slot | undefined, DType | null>();

  /** The key of a random node in this run. */
  readonly keyOf: (step: Step) => Tensor;

  constructor(keyOf: (step: Step) => Tensor) {
    this.keyOf = keyOf;
  }

  has(slot: Slot): boolean {
    return this.#values.has(slot);
  }

  /** Float32 in `value` stands for the dtype of the first of `sources` that holds floats. */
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

  /** The value as ops compute with it. */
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

  /** Lets go of the value, but still knows its dtype. */
  release(slot: Slot): void {
    this.#values.delete(slot);
  }
}
