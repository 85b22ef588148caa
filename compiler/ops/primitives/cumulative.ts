import { elementCount, type TypedArray } from "../../../runtime/arrays.ts";
import { attribute } from "../../ir/attributes.ts";
import { type Dim, productOf } from "../../ir/dim.ts";
import { type DType, isFloat } from "../../ir/dtype.ts";
import { asBigInt64 } from "../../ir/elements.ts";
import type { Value } from "../../ir/graph.ts";
import { type Expr, identityOf, scalarTypeOf } from "../../loops/expr.ts";
import { addIndex, scaleIndex } from "../../loops/index-math.ts";
import type { Emitter } from "../emitter.ts";
import { prefixTree } from "../prefix-tree.ts";
import { multiPrimitive, NO_TRANSFORMS, type Primitive, primitive } from "../primitive.ts";
import { buildRegion } from "../regions.ts";
import { moveAxis } from "../rules/batching.ts";
import { checkAxes, commonDType, NUMBERS, shapeMismatch } from "../rules/operands.ts";
import { CUMULATIVE_REDUCERS, type CumulativeKind, INT64_REDUCERS, REDUCERS } from "../rules/reducers.ts";
import { allocate } from "../rules/strided.ts";

type Combiner = (typeof CUMULATIVE_REDUCERS)[CumulativeKind];

type Element = number | bigint;

/**
 * The reference arithmetic for `dtype`. `elements` casts a typed array to its element type, and `step` combines two
 * elements.
 */
function arithmeticOf(combine: Combiner, dtype: DType) {
  const wide = dtype === "int64";
  const float = isFloat(dtype);
  return {
    elements: (data: TypedArray): Record<number, Element> => (wide ? asBigInt64(data) : data),
    step: (total: Element, x: Element): Element =>
      wide
        ? INT64_REDUCERS[combine](total as bigint, x as bigint)
        : REDUCERS[combine](total as number, x as number, float),
  };
}

/**
 * Computes the cumulative op along the first axis with elementwise ops. Their derivative needs no division, so it is
 * correct at zeros.
 */
function expandForDerivative(b: Emitter, combine: Combiner, x: Value): Value {
  const { dtype, shape } = x.type;
  const [length, ...rest] = shape;
  if (typeof length === "number") return prefixTree(b.op.bind(b), [x], 0, ([p], [q]) => [b.op(combine, [p, q])])[0];
  const row = { dtype, shape: rest };
  const step = buildRegion(b.regionHeader("body"), [[row, row]], (inner, operands) =>
    new Array(2).fill(inner.op(combine, operands)),
  );
  const loop = { constants: 0, carries: 1, length, reverse: false };
  return b.emit("scan", [b.full(row, identityOf(combine, dtype)), x], loop, [step])[1];
}

function cumulative(name: CumulativeKind): Primitive {
  const combine = CUMULATIVE_REDUCERS[name];
  return multiPrimitive<{ axis: number }>({
    name,
    arity: 1,
    attributes: { axis: attribute.natural },
    infer: ([x], { axis }) => {
      checkAxes(name, [axis], x.shape);
      return [{ dtype: commonDType(name, [x], NUMBERS), shape: x.shape }];
    },
    evaluate: ([{ data, dtype, shape }], { axis }, { outputs }) => {
      const { elements, step } = arithmeticOf(combine, dtype);
      const result = allocate(outputs[0]);
      const stride = elementCount(shape.slice(axis + 1));
      const from = elements(data);
      const to = elements(result);
      const span = shape[axis] * stride;
      for (let row = 0; row < elementCount(shape); row += span) {
        for (let first = row; first < row + stride; first++) {
          let total = from[first];
          to[first] = total;
          for (let at = first + stride; at < row + span; at += stride) to[at] = total = step(total, from[at]);
        }
      }
      return [result];
    },
    jvp: (b, { inputs, tangents, attributes: { axis }, primal, differentiate }) => {
      if (combine === "add") return { outputs: primal(), tangents: [b.op(name, [tangents[0] as Value], { axis })] };
      const region = buildRegion(b.regionHeader(name), [[inputs[0].type]], (inner, [x]) => {
        inner.origin = b.origin;
        return [moveAxis(inner, expandForDerivative(inner, combine, moveAxis(inner, x, axis, 0)), 0, axis)];
      });
      return { outputs: primal(), tangents: differentiate(region, inputs, tangents).tangents };
    },
    transpose:
      combine === "add"
        ? (b, { attributes: { axis }, cotangents }) => {
            const reversed = (x: Value): Value => b.op("reverse", [x], { axes: [axis] });
            return [reversed(b.op(name, [reversed(cotangents[0] as Value)], { axis }))];
          }
        : null,
    batch: (b, { inputs, attributes: { axis } }) => ({
      outputs: b.emit(name, inputs, { axis: axis + 1 }),
      batched: [true],
    }),
    lower: null,
  });
}

export const cumsum = cumulative("cumsum");
export const cumprod = cumulative("cumprod");
export const cummin = cumulative("cummin");
export const cummax = cumulative("cummax");

/**
 * The lowered form of a cumulative op. The middle axis of `x` is cut into blocks of `block` entries. Each block is
 * scanned separately, and the results are combined with that block's entry of `offsets`. With `wide`, float totals are
 * kept in float64.
 */
export const blockPrefixes = primitive<{ combine: Combiner; block: Dim; wide?: boolean }>({
  name: "block_prefixes",
  lowered: true,
  arity: 2,
  attributes: {
    combine: attribute.oneOf(...Object.values(CUMULATIVE_REDUCERS)),
    block: attribute.dim,
    wide: attribute.optionalFlag,
  },
  infer: ([x, offsets], { block }, sizes) => {
    const fits = x.shape.length === 3 && sizes.sameShape(x.shape.toSpliced(1, 1), offsets.shape.toSpliced(1, 1));
    if (!fits || !sizes.atLeast(productOf([offsets.shape[1], block]), x.shape[1])) {
      shapeMismatch("block_prefixes", "three axes and an offset for each block", [x.shape, offsets.shape]);
    }
    return { dtype: commonDType("block_prefixes", [x, offsets], NUMBERS), shape: x.shape };
  },
  evaluate: ([{ data, dtype, shape }, offsets], { combine, block }, output) => {
    const { elements, step } = arithmeticOf(combine, dtype);
    const result = allocate(output);
    const [, length, columns] = shape;
    const size = block as number;
    const from = elements(data);
    const starts = elements(offsets.data);
    const to = elements(result);
    const totals: Element[] = [];
    for (let at = 0; at < elementCount(shape); at++) {
      const row = Math.floor(at / columns / length);
      const position = Math.floor(at / columns) % length;
      totals[at] = position % size > 0 ? step(totals[at - columns], from[at]) : from[at];
      const offsetIndex = (row * offsets.shape[1] + Math.floor(position / size)) * columns + (at % columns);
      to[at] = step(starts[offsetIndex], totals[at]);
    }
    return result;
  },
  ...NO_TRANSFORMS,
  lower: ({ inputs: [x, offsets], attributes: { combine, block, wide } }) => ({
    kind: "writes",
    writes: [],
    runs: {
      shape: offsets.shape,
      totalType: wide ? "f64" : scalarTypeOf(x.dtype),
      at(k, { index, inner: [step], read }) {
        const start = scaleIndex(index[1], block);
        const target = index.with(1, addIndex(start, step));
        const toElementType = (value: Expr): Expr => k.wrap(k.convert(value, scalarTypeOf(x.dtype)), x.dtype);
        const combined = (p: Expr, q: Expr): Expr => toElementType(k.binary(combine, p, q));
        return {
          length: k.min(k.size(block), k.index(scaleIndex(start, -1, x.shape[1]))),
          initial: identityOf(combine, x.dtype),
          next: (total) =>
            wide ? k.binary(combine, total, k.convert(read(0, target), "f64")) : combined(total, read(0, target)),
          target,
          value: (total) => combined(read(1, index), wide ? toElementType(total) : total),
        };
      },
    },
  }),
});
