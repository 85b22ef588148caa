import { readConcrete, STATIC_ADVICE } from "../../core/arguments.ts";
import { isTypedArray } from "../../core/data.ts";
import { toIndex } from "../../core/operands.ts";
import { Tensor } from "../../core/tensor.ts";

/**
 * Reads an argument that determines a shape. An integer tensor or a typed array becomes plain numbers; anything else is
 * unchanged.
 */
export function knownIntegers(caller: string, what: string, value: unknown, advice = STATIC_ADVICE): unknown {
  if (isTypedArray(value)) return Array.from(value as ArrayLike<number>, Number);
  if (!(value instanceof Tensor)) return value;
  return readConcrete(`The ${what} of ${caller} must be known while tracing, but it is traced. ${advice}`, () => {
    // Read the values first: inside a trace, the op that `toIndex` applies would give a traced tensor.
    const values = value.toArray();
    toIndex(caller, value);
    const plain = (entry: unknown): unknown => (Array.isArray(entry) ? entry.map(plain) : Number(entry));
    return plain(values);
  });
}
