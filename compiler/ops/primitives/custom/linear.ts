import { attribute, Opaque } from "../../../ir/attributes.ts";
import type { DType } from "../../../ir/dtype.ts";
import type { Graph } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import type { Shape } from "../../../ir/types.ts";
import { definedOnly, type Mask, mergeByMask } from "../../masks.ts";
import { multiPrimitive } from "../../primitive.ts";
import { broadcastToBatch } from "../../rules/batching.ts";
import { allocate } from "../../rules/strided.ts";
import { inline } from "../../walk.ts";

export interface Pullback {
  /** `(cotangents of the results in takes, residuals) -> (cotangents of the tangents in gives)`. */
  readonly graph: Graph;
  readonly takes: Mask;
  readonly gives: Mask;
}

/** The pullback for the case that only the `seeded` results have a cotangent. */
export type TransposeRule = (seeded: Mask) => Pullback;

interface LinearAttributes {
  name: string;
  residuals: number;
  dtypes: readonly DType[];
  shapes: readonly Shape[];
  rule: Opaque<TransposeRule> | null;
}

/**
 * A linear map of which only the transpose is known: this is how `customVjp` is represented. Its operands are the
 * `residuals`, and then tangents. Forward mode rejects it, and reverse mode transposes it away unless its tangents are
 * known to be zero. So if it ever runs, its results are zeros.
 */
export const customLinear = multiPrimitive<LinearAttributes>({
  name: "custom_linear",
  arity: { atLeast: 0 },
  attributes: {
    name: attribute.text,
    residuals: attribute.natural,
    dtypes: attribute.listOf(attribute.dtype),
    shapes: attribute.listOf(attribute.sizes),
    rule: attribute.opaque<TransposeRule>(),
  },
  infer: (_, { dtypes, shapes }) => {
    if (dtypes.length !== shapes.length) fail("invalid-argument", "custom_linear needs one shape for each dtype.");
    return dtypes.map((dtype, i) => ({ dtype, shape: shapes[i] }));
  },
  evaluate: (_, __, { outputs }) => outputs.map(allocate),
  jvp: null,
  transpose: (b, { inputs, cotangents, attributes: { name, residuals: count, dtypes, shapes, rule } }) => {
    const residuals = definedOnly(inputs.slice(0, count));
    if (!rule || residuals.length < count) {
      return fail("not-differentiable", `The reverse rule of ${name} cannot be applied here.`, b.origin.location);
    }
    const { graph, takes, gives } = rule.value(cotangents.map(Boolean));
    const seeds = dtypes.flatMap((dtype, i) =>
      takes[i] ? [cotangents[i] ?? b.zeros({ dtype, shape: shapes[i] })] : [],
    );
    return [...residuals.map(() => undefined), ...mergeByMask(gives, inline(b, graph, [...seeds, ...residuals]))];
  },
  batch: (b, { inputs, batched, size, attributes, transforms }) => {
    const { residuals, shapes, rule } = attributes;
    const batchedRule: TransposeRule = (seeded) => {
      const pullback = (rule as Opaque<TransposeRule>).value(seeded);
      const flags = [...pullback.takes.filter(Boolean), ...batched.slice(0, residuals)];
      return {
        ...pullback,
        graph: transforms.batch(pullback.graph, flags, size, pullback.gives.filter(Boolean)).graph,
      };
    };
    // An unbatched tangent is broadcast. The transpose of that broadcast then sums the cotangents of the examples.
    const operands = inputs.map((x, i) => (i < residuals || batched[i] ? x : broadcastToBatch(b, x, size)));
    const outputs = b.emit("custom_linear", operands, {
      ...attributes,
      shapes: shapes.map((shape) => [size, ...shape]),
      rule: rule && new Opaque(batchedRule),
    });
    return { outputs, batched: outputs.map(() => true) };
  },
  lower: null,
});
