import { byParts, primitive } from "../../primitive.ts";
import { batchPointwise } from "../../rules/batching.ts";
import { pointwise } from "../../rules/elementwise.ts";

/** The identity, with a derivative of zero. */
export const stopGradient = primitive({
  name: "stop_gradient",
  view: true,
  moves: 1,
  sharesData: true,
  complex: byParts,
  arity: 1,
  attributes: {},
  infer: ([x]) => x,
  evaluate: ([x]) => x.data,
  jvp: null,
  transpose: null,
  batch: batchPointwise("stop_gradient"),
  lower: (op) => pointwise(op, (_, [x]) => x),
});
