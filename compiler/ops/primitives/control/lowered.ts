import { attribute } from "../../../ir/attributes.ts";
import { typesOf } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import type { TensorType } from "../../../ir/types.ts";
import { multiPrimitive, NO_TRANSFORMS, primitive } from "../../primitive.ts";
import { checkTypes } from "../../regions.ts";
import { allocate } from "../../rules/strided.ts";

// The ops that a `scan` is lowered to before fusion. They have no transform rules, and do not check their indices.

const POSITION: TensorType = { dtype: "int32", shape: [] };

function rowOf(name: string, { dtype, shape }: TensorType): TensorType {
  if (shape.length === 0) fail("shape-mismatch", `${name} needs a tensor with rows, but got a scalar.`);
  return { dtype, shape: shape.slice(1) };
}

/** Runs its region, `(constants, state) -> next state`, `trips` times. */
export const repeat = multiPrimitive({
  ...NO_TRANSFORMS,
  name: "repeat",
  lowered: true,
  control: "loop",
  arity: { atLeast: 0 },
  regions: 1,
  attributes: { constants: attribute.natural, trips: attribute.dim },
  infer(inputs, { constants }, { regions: [body], sizes }) {
    if (constants > inputs.length)
      fail("invalid-argument", `repeat has fewer operands than its ${constants} constants.`);
    checkTypes("The operands of repeat", inputs, typesOf(body.parameters), sizes);
    checkTypes("The results of repeat's body", typesOf(body.results), inputs.slice(constants), sizes);
    return inputs.slice(constants);
  },
  evaluate(inputs, { constants, trips }, { regions: [body], run }) {
    let state = inputs.slice(constants);
    for (let trip = 0; trip < (trips as number); trip++) state = run(body, [...inputs.slice(0, constants), ...state]);
    return state.map(({ data }) => data);
  },
  lower: null,
});

/** An uninitialized tensor. Every element must be written before it is read. */
export const empty = primitive({
  ...NO_TRANSFORMS,
  name: "empty",
  lowered: true,
  arity: 0,
  attributes: { dtype: attribute.dtype, shape: attribute.sizes },
  infer: (_, { dtype, shape }) => ({ dtype, shape }),
  evaluate: (_, __, output) => allocate(output),
  lower: () => ({ kind: "writes", writes: [] }),
});

/** `x[i]`. */
export const takeRow = primitive({
  ...NO_TRANSFORMS,
  name: "take_row",
  lowered: true,
  view: true,
  moves: 1,
  arity: 2,
  attributes: {},
  infer(inputs, _, sizes) {
    checkTypes("The operands of take_row", inputs, [inputs[0], POSITION], sizes);
    return rowOf("take_row", inputs[0]);
  },
  evaluate: ([{ data, shape }, i]) =>
    data.slice((i.data[0] * data.length) / shape[0], ((i.data[0] + 1) * data.length) / shape[0]),
  lower: () => ({
    kind: "element",
    repeats: [1],
    at: (k, { index, read }) => read(0, [k.position(read(1, [])), ...index]),
  }),
});

/** `x` with `x[i] = row`. */
export const putRow = primitive({
  ...NO_TRANSFORMS,
  name: "put_row",
  lowered: true,
  arity: 3,
  attributes: {},
  infer(inputs, _, sizes) {
    checkTypes("The operands of put_row", inputs, [inputs[0], rowOf("put_row", inputs[0]), POSITION], sizes);
    return inputs[0];
  },
  evaluate([x, row, i]) {
    const result = x.data.slice();
    result.set(row.data, i.data[0] * row.data.length);
    return result;
  },
  lower: ({ inputs: [, { shape }] }) => ({
    kind: "writes",
    base: 0,
    writes: [
      { shape, at: (k, { index, read }) => ({ target: [k.position(read(2, [])), ...index], value: read(1, index) }) },
    ],
  }),
});
