import type { Scalar } from "../../compiler/ir/elements.ts";
import type { Input } from "./array-file.ts";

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

/** An array of values that were read from text. */
export function fromText(values: readonly (Scalar | boolean)[], shape: readonly number[], file?: string): Input {
  const common = { shape, file, untyped: true };
  if (values.length > 0 && values.every((value) => typeof value === "boolean")) {
    return { ...common, dtype: "bool", data: Uint8Array.from(values, Number) };
  }
  const isRounded = values.some((value) => typeof value === "bigint");
  const exact = isRounded ? values.map((value) => (typeof value === "boolean" ? +value : value)) : undefined;
  return { ...common, dtype: "float64", data: Float64Array.from(values, Number), exact };
}
