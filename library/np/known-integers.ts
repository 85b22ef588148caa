import { fail } from "../../compiler/ir/location.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { isTypedArray } from "../core/data.ts";
import { toIndex } from "../core/operands.ts";
import { Tensor } from "../core/tensor.ts";

const STATIC_ADVICE = "If it is an argument of a jitted function, list it in staticArgnums.";

/** An argument that decides a shape. An integer tensor or a typed array becomes plain numbers; the rest is unchanged. */
export function knownIntegers(caller: string, what: string, value: unknown, advice = STATIC_ADVICE): unknown {
  if (isTypedArray(value)) return Array.from(value as ArrayLike<number>, Number);
  if (!(value instanceof Tensor)) return value;
  try {
    // A tensor that has its values keeps them inside a trace only as long as no op is applied to it.
    const values = value.toArray();
    toIndex(caller, value);
    const plain = (entry: unknown): unknown => (Array.isArray(entry) ? entry.map(plain) : Number(entry));
    return plain(values);
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.code !== "traced-value") throw error;
    return fail("traced-value", `The ${what} of ${caller} must be known while tracing, but it is traced. ${advice}`);
  }
}
