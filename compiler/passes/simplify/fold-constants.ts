import { elementCount, type TensorData } from "../../../runtime/arrays.ts";
import { dimsIn } from "../../ir/attributes.ts";
import { DTYPES, type DType, isInteger } from "../../ir/dtype.ts";
import { type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { allOperations, hasEffect, hasLoop } from "../../ir/operations.ts";
import { INLINE_LIMIT } from "../../ir/text/printer.ts";
import { isComplexType, isStatic, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { primitiveOf } from "../../ops/index.ts";
import { evaluate } from "../../ops/interpreter.ts";
import type { StaticType } from "../../ops/primitive.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { isHalfWidening } from "../../ops/primitives/dequantize.ts";
import { broadcastData } from "../../ops/rules/strided.ts";
import { MIN_ENCODED_ELEMENTS } from "../encodings/stored.ts";
import type { CandidateOp, Pattern } from "../pattern.ts";

// The reference evaluator does this many steps in about half a second.
export const MAX_WORK = 2 ** 26;

const CONV_FILTER_RANK = 4;

export const hasSymbols = ({ attributes }: CandidateOp): boolean => dimsIn(attributes).length > 0;

/** Folding such a conversion would store a wide copy of a weight that was made narrow to save memory. */
const widensIntegers = (from: DType, to: DType): boolean =>
  isInteger(from) && DTYPES[from].bits < 32 && DTYPES[to].bits > DTYPES[from].bits;

/** Estimates how many steps the reference evaluator takes for `op`, whose shapes must be static. */
export function evaluationWork({ kind, inputs, attributes, results }: CandidateOp): number {
  const output = results[0].type as StaticType;
  const lowering = primitiveOf(kind).lower?.({ inputs: typesOf(inputs), output, attributes });
  const reduced = lowering && "over" in lowering ? elementCount(lowering.over as number[]) : 1;
  return elementCount(output.shape) * reduced;
}

/** Whether the result is better stored than computed. */
function worthFolding(candidate: CandidateOp): boolean {
  const { kind, traits, inputs, results } = candidate;
  const output = results[0].type as StaticType;
  const size = elementCount(output.shape);
  if (kind === "convert" && size > INLINE_LIMIT && widensIntegers(inputs[0].type.dtype, output.dtype)) return false;
  if (size >= MIN_ENCODED_ELEMENTS && isHalfWidening(candidate)) return false;
  // A folded filter would be floats, however small, and `MultiplyInIntegers` could no longer match its convolution.
  if (kind === "dequantize") return size <= INLINE_LIMIT && output.shape.length < CONV_FILTER_RANK;
  // A view costs nothing where it is read. Folding it would copy a weight, or expand a broadcast.
  if (traits.view) return size === 1;

  const stored = inputs.reduce((most, input) => Math.max(most, storedSize(input)), INLINE_LIMIT);
  return size <= stored && evaluationWork(candidate) <= MAX_WORK;
}

/** The constant that `value` is, or that it is a short chain of views of. Widening 16-bit floats counts as one. */
export function constantBehind(value: Value, views = 5): Value | undefined {
  if (literalOf(value)) return value;
  const { producer } = value;
  if (!producer || views === 0 || !(producer.traits.layout || isHalfWidening(producer))) return undefined;
  return hasSymbols(producer) ? undefined : constantBehind(producer.inputs[0], views - 1);
}

export const storedSize = (value: Value): number => literalOf(constantBehind(value) as Value)?.data.length ?? 0;

/** Returns the elements of `value`, which must be a constant or a view of one. */
export function constantData(value: Value): TensorData {
  const type = value.type as StaticType;
  const literal = literalOf(value);
  if (literal) return { ...type, data: broadcastData({ ...type, data: literal.data }, type.shape) };
  const view = value.producer as Operation;
  return evaluate(view, view.inputs.map(constantData), [type])[0];
}

/** `value` as a constant of its own, if it is a rearrangement of one. */
export function storedConstant(b: Emitter, value: Value): Value {
  const source = constantBehind(value);
  if (!source || source === value || storedSize(value) !== sizeOf(value.type)) return value;
  // Widened 16-bit floats keep their dtype, so that an artefact still holds them in 16 bits.
  return b.convert(b.op("const", [], { ...constantData(value), dtype: source.type.dtype }), value.type.dtype);
}

const isSmall = ({ type: { shape } }: Value): boolean => isStatic(shape) && elementCount(shape) <= MAX_WORK;

/** Whether `constantData` can evaluate `value` without a large intermediate, which a slice of a broadcast would need. */
const staysSmall = (value: Value): boolean =>
  isSmall(value) && (Boolean(literalOf(value)) || staysSmall((value.producer as Operation).inputs[0]));

/** An op whose operands are all constants is a constant. */
export const foldConstants: Pattern = {
  name: "FoldConstants",
  rewrite(b, candidate) {
    const { traits, inputs, results } = candidate;
    if (!inputs.every((input) => constantBehind(input))) return undefined;
    if (traits.literal || results.length !== 1 || hasEffect(candidate) || hasSymbols(candidate)) return undefined;
    if (hasLoop(candidate) || isComplexType(results[0].type)) return undefined;
    if (!inputs.every((input) => staysSmall(input)) || !isStatic(results[0].type.shape) || !worthFolding(candidate))
      return undefined;
    const inner = candidate.regions.flatMap(allOperations);
    if (!inner.every((op) => op.results.every(isSmall))) return undefined;
    // The scores of attention may be far larger than its operands. Its parts are folded once it is lowered.
    if ([candidate, ...inner].some(({ kind }) => kind === "attention")) return undefined;
    const [result] = evaluate(candidate, inputs.map(constantData), [results[0].type as StaticType]);
    return [b.op("const", [], { ...result })];
  },
};
