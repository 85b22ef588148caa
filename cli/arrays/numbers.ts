import type { Scalar } from "../../compiler/ir/elements.ts";
import type { InputArray } from "./array-file.ts";

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const WORDS = new Map([
  ["nan", Number.NaN],
  ["inf", Number.POSITIVE_INFINITY],
  ["infinity", Number.POSITIVE_INFINITY],
]);

/** The number that `text` spells, as a bigint if it is a whole one that a double would round. */
export function parseNumber(text: string): Scalar | undefined {
  if (DECIMAL.test(text)) {
    const value = Number(text);
    return Number.isSafeInteger(value) || !/^[+-]?\d+$/.test(text) ? value : BigInt(text);
  }
  const word = WORDS.get(text.replace(/^[+-]/, "").toLowerCase());
  return word !== undefined && text[0] === "-" ? -word : word;
}

/** The same, but also accepts `true` and `false`. */
export const parseValue = (text: string): Scalar | boolean | undefined =>
  text === "true" || text === "false" ? text === "true" : parseNumber(text);

/** Gathers values that are read from text, in as little memory as keeps them exact. */
export class TextValues {
  /** Starts as float32, and is widened at the first value that float32 would round. */
  #data: Float32Array | Float64Array;
  #remainders: Int16Array | undefined;
  #count = 0;
  #booleans = 0;

  constructor(capacity: number) {
    this.#data = new Float32Array(capacity);
  }

  push(value: Scalar | boolean): void {
    const number = Number(value);
    if (Math.fround(number) !== number && !Number.isNaN(number) && this.#data instanceof Float32Array) {
      const narrow = this.#data;
      this.#data = new Float64Array(narrow.length);
      this.#data.set(narrow.subarray(0, this.#count));
    }
    if (typeof value === "boolean") this.#booleans++;
    if (typeof value === "bigint" && Math.abs(number) <= 2 ** 64) {
      this.#remainders ??= new Int16Array(this.#data.length);
      this.#remainders[this.#count] = Number(value - BigInt(number));
    }
    this.#data[this.#count++] = number;
  }

  toInput(shape: readonly number[], file?: string): InputArray {
    const common = { shape, file, untyped: true };
    const data = this.#data.subarray(0, this.#count);
    if (this.#count > 0 && this.#booleans === this.#count)
      return { ...common, dtype: "bool", data: new Uint8Array(data) };
    return { ...common, dtype: "float64", data, remainders: this.#remainders };
  }
}

/** One value that was given as text. */
export function singleValue(value: Scalar | boolean): InputArray {
  const values = new TextValues(1);
  values.push(value);
  return values.toInput([]);
}
