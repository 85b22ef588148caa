import type { TypedArray } from "../../../runtime/arrays.ts";
import { type HalfDType, halfBits } from "../../../runtime/half.ts";
import { isHalf } from "../../ir/dtype.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { getOrCompute, memoized } from "../../ir/maps.ts";
import { allOperations } from "../../ir/operations.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { type Literal, literalOf } from "../../ops/primitives/constants.ts";
import { skipLayoutOps } from "../../ops/primitives/dequantize.ts";
import { any, op, pattern } from "../pattern.ts";
import { type ChannelLayout, findWeights, type WeightChannels } from "./channels.ts";
import { type EncodedWeight, MIN_ENCODED_ELEMENTS, withEncodedWeights } from "./stored.ts";

// Tensors hold float16 and bfloat16 values as float32. These passes store large constants in 16 bits again:
//
//   %w = const : f16[n]
//   %x = convert %w : f32[n]     ->     %x = dequantize (const : i16[n]) {encoding = "float16"} : f32[n]
//
// WidenHalfConstants first makes that a float32 constant, and EncodeHalves then encodes it. An artefact encodes every
// such constant. `jit` encodes only the matrices of a large model.

/** For the data of a constant that was widened, the dtype that holds its values. */
const widenedFrom = new WeakMap<TypedArray, HalfDType>();

/** Returns the 16-bit dtype that the values of `op` have or had, if it is a large constant. */
function halfDTypeOf({ traits, attributes }: Operation): HalfDType | undefined {
  const { dtype, data } = attributes as unknown as Literal;
  if (!traits.literal || data.length < MIN_ENCODED_ELEMENTS) return undefined;
  return isHalf(dtype) ? dtype : widenedFrom.get(data);
}

export const holdsHalves = (op: Operation): boolean => halfDTypeOf(op) !== undefined;

export const isLargeHalfConstant = (op: Operation): boolean => holdsHalves(op) && isHalf(op.results[0].type.dtype);

/** `value`, which is a view of a constant, as the same view of float32. */
function asFloat32(b: Emitter, value: Value): Value {
  const { kind, inputs, attributes, traits } = value.producer as Operation;
  if (traits.literal) return b.op(kind, [], { ...attributes, dtype: "float32" });
  return b.op(kind, [asFloat32(b, inputs[0])], attributes);
}

/** Folds the conversion of a 16-bit constant to float32. Unlike `FoldConstants`, it does not copy the data. */
export const widenHalfConstants = pattern("WidenHalfConstants", op("convert", any("x")), ({ x }, b, root) => {
  const literal = literalOf(skipLayoutOps(x));
  if (root.attributes.dtype !== "float32" || !literal || !isHalf(literal.dtype)) return undefined;
  widenedFrom.set(literal.data, literal.dtype);
  return asFloat32(b, x);
});

/** The nearest 16-bit floats to `values`, unless one of them is not finite. */
export function asHalves(values: TypedArray, encoding: HalfDType, channels: ChannelLayout): EncodedWeight | undefined {
  const codes = new Int16Array(values.length);
  const infinity = halfBits(encoding, Infinity);
  for (let i = 0; i < codes.length; i++) {
    codes[i] = halfBits(encoding, values[i]);
    if ((codes[i] & infinity) === infinity) return undefined;
  }
  return { ...channels, encoding, dtype: "int16", codes };
}

/** The dtype of each large constant of 16-bit floats. */
function halfConstants(graph: Graph): Map<TypedArray, HalfDType> {
  const found = new Map<TypedArray, HalfDType>();
  for (const op of allOperations(graph)) {
    const dtype = halfDTypeOf(op);
    if (dtype) found.set((op.attributes as unknown as Literal).data, dtype);
  }
  return found;
}

const oneChannel = ({ length }: TypedArray): ChannelLayout => ({ channels: 1, run: length });

/** Returns `graph` with each large constant of 16-bit floats stored in 16 bits. */
export function encodeHalves(graph: Graph, known: WeightChannels): Graph {
  const weights = findWeights(graph, known);
  const encoded = new Map<TypedArray, EncodedWeight>();
  for (const [data, encoding] of halfConstants(graph)) {
    // Another function of the artefact may have it as a weight, where this one does not.
    const channels = weights.get(data)?.channels ?? known.get(data) ?? oneChannel(data);
    const weight = asHalves(data, encoding, channels);
    if (weight) encoded.set(data, weight);
  }
  return withEncodedWeights(graph, encoded);
}

// Fewer weights than this stay in the cache, where float32 is the faster.
const MIN_STREAMED_ELEMENTS = 2 ** 22;

/** Each shape that `jit` compiles for shares the codes of a constant. */
const encodingsOf = memoized((_: TypedArray) => new Map<HalfDType, EncodedWeight | undefined>());

/**
 * Like `encodeHalves`, for `jit`. It encodes only weights that kernels read as fast in 16 bits, and only if they are
 * large in total.
 */
export function encodeHalfMatrices(graph: Graph): Graph {
  const weights = findWeights(graph, new Map());
  const matrices = [...halfConstants(graph)].filter(
    ([data]) => (weights.get(data)?.role ?? "other factor") !== "other factor",
  );
  if (matrices.reduce((sum, [data]) => sum + data.length, 0) <= MIN_STREAMED_ELEMENTS) return graph;
  const encoded = new Map<TypedArray, EncodedWeight>();
  for (const [data, encoding] of matrices) {
    const weight = getOrCompute(encodingsOf(data), encoding, () => asHalves(data, encoding, oneChannel(data)));
    if (weight) encoded.set(data, weight);
  }
  return withEncodedWeights(graph, encoded);
}
