import { attribute } from "../../ir/attributes.ts";
import { dataSizesOf } from "../../ir/data-sizes.ts";
import { type Dim, namedDim } from "../../ir/dim.ts";
import { fail } from "../../ir/location.ts";
import type { TensorType } from "../../ir/types.ts";
import { primitive } from "../primitive.ts";
import { checkTypes } from "../regions.ts";

const SCALAR: TensorType = { dtype: "int32", shape: [] };

const isBareDataSize = (size: Dim): boolean => dataSizesOf(size).some((name) => namedDim(name) === size);

/**
 * Binds each of the data `sizes` to the value of an int32 scalar operand, and returns the first operand. `what`
 * describes the sizes in errors. The op is an effect, so it stays ahead of the ops that mention the sizes. The binding
 * itself is done by the interpreter or the runtime, not by `evaluate`.
 */
export const bindSize = primitive({
  name: "bind_size",
  effect: true,
  sharesData: true,
  arity: { atLeast: 1 },
  attributes: { sizes: attribute.sizes, what: attribute.text },
  infer(inputs, { sizes }, conditions) {
    if (!sizes.every(isBareDataSize) || new Set(sizes).size < sizes.length) {
      fail(
        "invalid-argument",
        `The sizes of bind_size must be distinct names such as $"#0", but got ${sizes.join(", ")}.`,
      );
    }
    const expected = sizes.map(() => SCALAR);
    checkTypes("The operands of bind_size", inputs, expected, conditions);
    return SCALAR;
  },
  evaluate: ([first]) => first.data,
  jvp: null,
  transpose: null,
  batch: (_, { attributes: { what } }) =>
    fail(
      "traced-value",
      `Under vmap, ${what} depends on values that differ between the examples. Give the option size or length, use np.where, which keeps the shape, or loop with lax.map.`,
    ),
  lower: null,
});
