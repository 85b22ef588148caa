import type { TensorData, TypedArray } from "../../../runtime/arrays.ts";
import { attribute } from "../../ir/attributes.ts";
import type { Conditions } from "../../ir/conditions.ts";
import { productOf } from "../../ir/dim.ts";
import { DTYPES, type DTypeKind, isFloat, isInteger } from "../../ir/dtype.ts";
import { asBigInt64 } from "../../ir/elements.ts";
import type { Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { fail } from "../../ir/location.ts";
import { axesOf, formatShape, interleave, omit, pick, type TensorType } from "../../ir/types.ts";
import { identityOf, isFloatType, type Reducer } from "../../loops/expr.ts";
import type { Emitter } from "../emitter.ts";
import { primitive, type SingleJvpInput, type SingleRules } from "../primitive.ts";
import { shiftAxes } from "../rules/batching.ts";
import { ANY, BITS, checkAxes, commonDType, NUMBERS } from "../rules/operands.ts";
import { INT64_REDUCERS, int64Identity, REDUCERS } from "../rules/reducers.ts";
import { allocate, offsetsOf, stridesOf } from "../rules/strided.ts";

/** Over an empty axis, `min` and `max` return their identity if `allow_empty` is set, and are an error otherwise. */
type ReduceAttributes = { axes: readonly number[]; allow_empty?: boolean };

/** Element `i` of the result reduces the elements at `starts[i] + steps[j]`, for all `j`. */
function reductionOffsets(x: TensorData, axes: readonly number[]): { starts: Int32Array; steps: Int32Array } {
  const strides = stridesOf(x.shape);
  return {
    starts: offsetsOf(omit(x.shape, axes), omit(strides, axes)),
    steps: offsetsOf(pick(x.shape, axes), pick(strides, axes)),
  };
}

/** A fast path for the most common eager reduction, with no table of offsets and no call for each term. */
function sumOf(terms: TypedArray): number {
  let total = 0;
  for (let i = 0; i < terms.length; i++) total += terms[i];
  return total;
}

function checkNotEmpty(op: string, x: TensorType, axes: readonly number[], sizes: Conditions): void {
  if (axes.every((axis) => sizes.atLeast(x.shape[axis], 1))) return;
  fail("shape-mismatch", `${op} has no answer over an empty axis, but got the shape ${formatShape(x.shape)}.`);
}

interface ReductionRules extends Pick<SingleRules<ReduceAttributes>, "jvp" | "transpose"> {
  readonly reducer: Reducer;
  readonly accepts: readonly DTypeKind[];
}

const reduction = (name: OpKind, { reducer, accepts, jvp, transpose }: ReductionRules) =>
  primitive<ReduceAttributes>({
    name,
    reducer,
    arity: 1,
    complex: () => reducer === "add",
    attributes: { axes: attribute.naturals, allow_empty: attribute.optionalFlag },
    infer: ([x], { axes, allow_empty }, sizes) => {
      checkAxes(name, axes, x.shape);
      if ((reducer === "min" || reducer === "max") && !allow_empty) checkNotEmpty(name, x, axes, sizes);
      return { dtype: commonDType(name, [x], accepts), shape: omit(x.shape, axes) };
    },
    evaluate: ([x], { axes }, output) => {
      if (reducer === "add" && isFloat(x.dtype) && axes.length === x.shape.length) {
        return allocate(output).fill(sumOf(x.data));
      }
      const { starts, steps } = reductionOffsets(x, axes);
      if (x.dtype === "int64") {
        const values = asBigInt64(x.data);
        const result = allocate(output);
        const totals = asBigInt64(result).fill(int64Identity(reducer));
        for (const [i, start] of starts.entries()) {
          for (const step of steps) totals[i] = INT64_REDUCERS[reducer](totals[i], values[start + step]);
        }
        return result;
      }
      const combine = REDUCERS[reducer];
      const identity = identityOf(reducer, x.dtype);
      const float = isFloat(x.dtype);
      return allocate(output).map((_, i) => {
        let total = identity;
        for (let j = 0; j < steps.length; j++) total = combine(total, x.data[starts[i] + steps[j]], float);
        return total;
      });
    },
    jvp,
    transpose,
    batch: (b, { inputs, attributes }) => b.op(name, inputs, { ...attributes, axes: shiftAxes(attributes.axes) }),
    lower: ({ inputs: [x], attributes: { axes, allow_empty } }) => ({
      kind: "reduce",
      over: pick(x.shape, axes),
      at: (k, { index, inner, read }) => {
        const total = k.reduce(reducer, read(0, interleave(axes, inner, index)));
        // An empty reduction gives the 32-bit identity, which would wrap to the wrong value in a narrower integer, so
        // clamp it.
        const narrow = allow_empty && isInteger(x.dtype) && DTYPES[x.dtype].bits < 32;
        const bounded = narrow && (reducer === "min" || reducer === "max");
        return bounded ? k[reducer](total, identityOf(reducer, x.dtype)) : k.wrap(total, x.dtype);
      },
    }),
  });

export const reduceSum = reduction("reduce_sum", {
  reducer: "add",
  accepts: NUMBERS,
  jvp: "linear",
  transpose: (b, { types: [{ shape }], attributes: { axes }, cotangent }) => [
    b.broadcast(b.restoreAxes(cotangent, shape, axes), shape),
  ],
});

/** For each entry of the first axis, the product of those before it and those after it. */
function productOfOthers(b: Emitter, x: Value): Value {
  const none = x.type.shape.map(() => 0);
  const reversed = (value: Value): Value => b.op("reverse", [value], { axes: [0] });
  const before = (value: Value): Value => {
    const shifted = b.op("pad", [value, 1], { low: none.with(0, 1), high: none, interior: none });
    return b.op("cumprod", [b.narrow(shifted, 0, 0, x.type.shape[0])], { axis: 0 });
  };
  return b.mul(before(x), reversed(before(reversed(x))));
}

/**
 * Differentiates a product as a tree that multiplies the two halves until one factor is left. That needs no division,
 * so zeros are safe.
 */
function productTangent(
  b: Emitter,
  { inputs: [x], tangents, attributes: { axes }, output }: SingleJvpInput<ReduceAttributes>,
) {
  const { shape } = x.type;
  let count = productOf(pick(shape, axes));
  if (count === 0) return undefined;
  const factorsFirst = (value: Value): Value =>
    b.reshape(b.transpose(value, [...axes, ...omit(axesOf(shape), axes)]), [count, ...output.type.shape]);
  let factors = factorsFirst(x);
  let tangent = factorsFirst(tangents[0] as Value);
  if (typeof count !== "number") return b.sum(b.mul(tangent, productOfOthers(b, factors)), [0]);
  while (count > 1) {
    const half: number = Math.floor(count / 2);
    const left = b.narrow(factors, 0, 0, half);
    const right = b.narrow(factors, 0, half, half);
    const dLeft = b.narrow(tangent, 0, 0, half);
    const dRight = b.narrow(tangent, 0, half, half);
    const odd = count % 2 === 1;
    const withOdd = (pairs: Value, all: Value): Value =>
      odd ? b.op("concatenate", [pairs, b.narrow(all, 0, 2 * half, 1)], { axis: 0 }) : pairs;
    tangent = withOdd(b.add(b.mul(dLeft, right), b.mul(left, dRight)), tangent);
    factors = withOdd(b.mul(left, right), factors);
    count -= half;
  }
  return b.reshape(tangent, output.type.shape);
}

export const reduceProd = reduction("reduce_prod", {
  reducer: "mul",
  accepts: NUMBERS,
  jvp: productTangent,
  transpose: null,
});

const minOrMax = (reducer: "min" | "max") =>
  reduction(`reduce_${reducer}`, {
    reducer,
    accepts: NUMBERS,
    // Ties share the derivative equally.
    jvp: (b, { inputs: [x], tangents, attributes: { axes, allow_empty }, output }) => {
      const chosen = b.convert(b.eq(x, b.restoreAxes(output, x.type.shape, axes)), x.type.dtype);
      const ties = b.sum(chosen, axes);
      const shares = allow_empty ? b.select(b.op("is_nan", [output]), ties, b.op("max", [ties, 1])) : ties;
      return b.div(b.sum(b.mul(tangents[0] as Value, chosen), axes), shares);
    },
    transpose: null,
  });

export const reduceMin = minOrMax("min");
export const reduceMax = minOrMax("max");

const bitwise = (reducer: "and" | "or") =>
  reduction(`reduce_${reducer}`, { reducer, accepts: BITS, jvp: null, transpose: null });

export const reduceAnd = bitwise("and");
export const reduceOr = bitwise("or");

/** The first NaN wins, and otherwise the first of equal values. */
const argMinOrMax = (reducer: "min" | "max") =>
  primitive({
    name: `arg${reducer}`,
    arity: 1,
    attributes: { axis: attribute.natural },
    infer: ([x], { axis }, sizes) => {
      checkAxes(`arg${reducer}`, [axis], x.shape);
      checkNotEmpty(`arg${reducer}`, x, [axis], sizes);
      commonDType(`arg${reducer}`, [x], ANY);
      return { dtype: "int32", shape: omit(x.shape, [axis]) };
    },
    evaluate: ([x], { axis }) => {
      const { starts, steps } = reductionOffsets(x, [axis]);
      return starts.map((start) => {
        let best = 0;
        for (let j = 1; j < steps.length; j++) {
          const leader = x.data[start + steps[best]];
          const value = x.data[start + steps[j]];
          if (!Number.isNaN(leader) && !(reducer === "max" ? value <= leader : value >= leader)) best = j;
        }
        return best;
      });
    },
    jvp: null,
    transpose: null,
    batch: (b, { inputs, attributes: { axis } }) => b.op(`arg${reducer}`, inputs, { axis: axis + 1 }),
    // Two plain reductions, which vectorise on every target: the extreme, then the least position that holds it.
    lower: ({ inputs: [x], attributes: { axis } }) => ({
      kind: "reduce",
      over: [x.shape[axis]],
      at: (k, { index, inner, read }) => {
        const element = read(0, interleave([axis], inner, index));
        const value = element.type === "bool" ? k.convert(element, "i32") : element;
        const equal = k.compare("eq", value, k.reduce(reducer, value));
        const wins = isFloatType(value.type) ? k.or(equal, k.isNaN(value)) : equal;
        return k.reduce("min", k.select(wins, k.index(inner[0]), identityOf("min", "int32")));
      },
    }),
  });

export const argmin = argMinOrMax("min");
export const argmax = argMinOrMax("max");
