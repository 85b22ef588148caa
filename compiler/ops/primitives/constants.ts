import type { TypedArray } from "../../../runtime/arrays.ts";
import { attribute } from "../../ir/attributes.ts";
import { DTYPES, isInteger } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { fail } from "../../ir/location.ts";
import { formatShape, isStatic, sizeOf, type TensorType } from "../../ir/types.ts";
import { scalarTypeOf } from "../../loops/expr.ts";
import { primitive } from "../primitive.ts";
import { checkAxes } from "../rules/operands.ts";
import { allocate, offsetsOf } from "../rules/strided.ts";

/** The attributes of a constant. If `data` has one element, the constant is a splat: that value fills the shape. */
export interface Literal extends TensorType {
  readonly data: TypedArray;
}

/** What `value` holds, if a constant produces it. */
export const literalOf = ({ producer }: Value): Literal | undefined =>
  producer?.traits.literal ? (producer.attributes as unknown as Literal) : undefined;

/** What `value` holds, if it is a literal or a broadcast of one. */
export const broadcastLiteralOf = (value: Value): Literal | undefined =>
  literalOf(value.producer?.kind === "broadcast" ? value.producer.inputs[0] : value);

/** The value of `value` if it is a splat constant. Use it only for comparisons, since a large int64 is rounded. */
export function splatValueOf(value: Value): number | undefined {
  const source = broadcastLiteralOf(value);
  return source?.data.length === 1 ? Number(source.data[0]) : undefined;
}

const literal = (name: OpKind, { symbolic }: { symbolic: boolean }) =>
  primitive({
    name,
    literal: true,
    view: true,
    sharesData: true,
    arity: 0,
    attributes: { dtype: attribute.dtype, shape: attribute.sizes, data: attribute.data },
    infer: (_, { dtype, shape, data }) => {
      if (dtype === "complex64")
        fail("unsupported-dtype", `${name} cannot be complex. Join two of float32 with the op complex.`);
      if (!symbolic && !isStatic(shape)) {
        fail("shape-mismatch", `${name} needs a static shape, but got ${formatShape(shape)}.`);
      }
      if (data.length !== 1 && data.length !== sizeOf({ dtype, shape })) {
        fail("shape-mismatch", `${name} cannot fill the shape ${formatShape(shape)} with ${data.length} values.`);
      }
      return { dtype, shape };
    },
    evaluate: (_, { data }, output) => (data.length === sizeOf(output) ? data : allocate(output).fill(data[0])),
    jvp: null,
    transpose: null,
    batch: null,
    // Only a splat is lowered. Any other constant becomes a buffer.
    lower: ({ attributes: { dtype, data } }) => ({
      kind: "element",
      at: (k) => k.constant(scalarTypeOf(dtype), data[0]),
    }),
  });

/** A literal as it was traced. Its shape may be symbolic. */
export const arithConstant = literal("arith.constant", { symbolic: true });

/** Data that the compiler may fold, merge and store with the weights. */
export const constant = literal("const", { symbolic: false });

/** Each element is its own position along `axis`. */
export const iota = primitive({
  name: "iota",
  view: true,
  arity: 0,
  attributes: { shape: attribute.sizes, axis: attribute.natural },
  infer: (_, { shape, axis }) => {
    checkAxes("iota", [axis], shape);
    return { dtype: "int32", shape };
  },
  evaluate: (_, { axis }, { shape }) => {
    const strides = shape.map((_, i) => (i === axis ? 1 : 0));
    return offsetsOf(shape, strides);
  },
  jvp: null,
  transpose: null,
  batch: null,
  lower: ({ attributes: { axis } }) => ({ kind: "element", at: (k, { index }) => k.index(index[axis]) }),
});

/**
 * A symbolic size as an int32 scalar. If `fits` names a narrower dtype, the graph requires the size to be in its range,
 * so that converting it cannot wrap.
 */
export const dimValue = primitive({
  name: "dim",
  view: true,
  arity: 0,
  attributes: { size: attribute.dim, fits: attribute.optionalDType },
  infer: (_, { size, fits }, sizes) => {
    if (fits && !isInteger(fits))
      fail("invalid-argument", `The attribute fits of dim must be an integer dtype, not ${fits}.`);
    const { lowest, highest, bits } = DTYPES[fits ?? "int32"];
    if (bits < 32 && !(sizes.atLeast(highest, size) && sizes.atLeast(size, lowest))) {
      fail("number-out-of-range", `The size ${size} is used as ${fits}, which cannot hold it.`);
    }
    return { dtype: "int32", shape: [] };
  },
  evaluate: (_, { size }) => Int32Array.of(size as number),
  jvp: null,
  transpose: null,
  batch: null,
  lower: ({ attributes: { size } }) => ({ kind: "element", at: (k) => k.size(size) }),
});
