import { attribute } from "../../ir/attributes.ts";
import { mulDims } from "../../ir/dim.ts";
import { DTYPES, type DType, isFloat, isHalf, isInteger } from "../../ir/dtype.ts";
import { elementsOf } from "../../ir/elements.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { fail } from "../../ir/location.ts";
import type { Shape, TensorType } from "../../ir/types.ts";
import { type Expr, scalarTypeOf } from "../../loops/expr.ts";
import { divideIndex, scaleIndex, subIndex, ZERO } from "../../loops/index-math.ts";
import type { Emitter } from "../emitter.ts";
import { primitive } from "../primitive.ts";
import { batchPointwise } from "../rules/batching.ts";
import { broadcastIndex } from "../rules/elementwise.ts";
import { broadcastShapes } from "../rules/operands.ts";
import { broadcastData } from "../rules/strided.ts";
import { splatValueOf } from "./constants.ts";
import { ENCODINGS, type EncodingName } from "./encodings.ts";

export type Dequantization = {
  encoding: EncodingName;
  /** Allows, but does not require, a matmul by these values to round its other factor to 8 bits, block by block. */
  activations?: "int8";
};

const RESULT_DTYPES: readonly DType[] = ["float32", "float16", "bfloat16", "int32"];

/** The shape after decoding. The values that are packed into one stored element are adjacent along the last axis. */
export function decodedShape(shape: Shape, encoding: EncodingName): Shape {
  const { fields } = ENCODINGS[encoding];
  if (fields === 1) return shape;
  if (shape.length === 0) fail("shape-mismatch", `dequantize needs an axis to unpack ${encoding} along.`);
  return shape.with(-1, mulDims(shape[shape.length - 1], fields));
}

function checkDTypes([stored, zero, scale]: readonly TensorType[], encoding: EncodingName): void {
  const refuse = (what: string, { dtype }: TensorType): never =>
    fail("dtype-mismatch", `dequantize of the encoding ${encoding} cannot take ${what} of ${dtype}.`);
  const { storedAs, holdsFloats } = ENCODINGS[encoding];
  if (!storedAs.includes(stored.dtype)) refuse("stored elements", stored);
  if (!RESULT_DTYPES.includes(scale.dtype) || (holdsFloats && !isFloat(scale.dtype))) refuse("a scale", scale);
  const isNarrowInteger = isInteger(zero.dtype) && DTYPES[zero.dtype].bits < 32;
  if (!isNarrowInteger && zero.dtype !== scale.dtype) refuse("a zero point", zero);
}

export const isByte = ({ dtype }: TensorType): boolean => dtype === "int8" || dtype === "uint8";

const isConstant = (expr: Expr, value: number): boolean => expr.op === "constant" && Object.is(expr.value, value);

/**
 * `(decode(stored) - zero) * scale`, in the dtype of `scale`. The operands broadcast, so a scale can apply to a whole
 * tensor, a channel or a block. The op is a view: each reader decodes the elements that it needs, so weights stay
 * encoded in memory.
 */
export const dequantize = primitive<Dequantization>({
  name: "dequantize",
  view: true,
  arity: 3,
  attributes: {
    encoding: attribute.oneOf(...(Object.keys(ENCODINGS) as EncodingName[])),
    activations: attribute.optional(attribute.oneOf("int8")),
  },
  infer(inputs, { encoding }, sizes) {
    checkDTypes(inputs, encoding);
    const [stored, zero, scale] = inputs;
    const shapes = [decodedShape(stored.shape, encoding), zero.shape, scale.shape];
    return { dtype: scale.dtype, shape: broadcastShapes("dequantize", shapes, sizes) };
  },
  evaluate([stored, zero, scale], { encoding }, { dtype, shape }) {
    const { fields, evaluate } = ENCODINGS[encoding];
    const data = new Float32Array(stored.data.length * fields);
    for (let i = 0; i < data.length; i++) data[i] = evaluate(stored.data[Math.floor(i / fields)], i % fields);
    const decoded = { dtype: "float32", shape: decodedShape(stored.shape, encoding) as number[], data } as const;
    const [values, zeros, scales] = [decoded, zero, scale].map((operand) => broadcastData(operand, shape));
    const result = isFloat(dtype) ? new Float32Array(values.length) : new Int32Array(values.length);
    for (let i = 0; i < result.length; i++) {
      const centered = values[i] - zeros[i];
      result[i] = isFloat(dtype) ? Math.fround(centered) * scales[i] : Math.imul(centered, scales[i]);
    }
    return isHalf(dtype) ? elementsOf(dtype, result) : result;
  },
  jvp(b, { inputs: [stored, zero, scale], tangents: [, dZero, dScale], attributes, output }) {
    const centered = (): Value => b.op("dequantize", [stored, zero, b.scalar(1, scale.type.dtype)], attributes);
    const total = b.sumTangents([dScale && b.mul(centered(), dScale), dZero && b.neg(b.mul(dZero, scale))]);
    return total && b.broadcast(total, output.type.shape);
  },
  transpose: null,
  batch: batchPointwise("dequantize"),
  lower: ({ inputs, output: { dtype }, attributes: { encoding } }) => ({
    kind: "element",
    repeats: [0, 1, 2],
    at(k, { index, read }) {
      const { fields, lower } = ENCODINGS[encoding];
      const position = broadcastIndex(index, decodedShape(inputs[0].shape, encoding));
      const last = position.at(-1) ?? ZERO;
      const element = divideIndex(last, fields);
      const stored = read(0, fields === 1 ? position : position.with(-1, element));
      const field = k.index(subIndex(last, scaleIndex(element, fields)));
      // Every integer here fits in i32, which x64 converts to a float in one instruction, unlike u32.
      const converted = (x: Expr): Expr => k.convert(x.type === "u32" ? k.bitcast(x, "i32") : x, scalarTypeOf(dtype));
      const zero = read(1, broadcastIndex(index, inputs[1].shape));
      const scale = read(2, broadcastIndex(index, inputs[2].shape));
      const value = converted(lower(k, stored, field));
      const centered = isConstant(zero, 0) ? value : k.sub(value, converted(zero));
      if (isConstant(zero, 0) && isConstant(scale, 1) && dtype === encoding) return value;
      return k.wrap(isConstant(scale, 1) ? centered : k.mul(centered, scale), dtype);
    },
  }),
});

/** Emits a `dequantize` to `dtype`. The zero point defaults to 0, and the scale to 1. */
export function decode(
  b: Emitter,
  stored: Value,
  { encoding, dtype, zero, scale }: Dequantization & { dtype: DType; zero?: Value; scale?: Value },
): Value {
  return b.op("dequantize", [stored, zero ?? b.scalar(0, "uint8"), scale ?? b.scalar(1, dtype)], { encoding });
}

/** Follows `value` back through any layout ops, such as reshapes and transposes, and returns their source. */
export function skipLayoutOps(value: Value): Value {
  let source = value;
  while (source.producer?.traits.layout) source = source.producer.inputs[0];
  return source;
}

/** Whether an op converts 16-bit floats to float32. That costs nothing, since tensors hold them as float32. */
export const isHalfWidening = ({
  kind,
  inputs,
  attributes,
}: Pick<Operation, "kind" | "inputs" | "attributes">): boolean =>
  kind === "convert" && isHalf(inputs[0].type.dtype) && attributes.dtype === "float32";

/** The `dequantize` that produces `value`, looking through layout ops and conversions from 16-bit floats to float32. */
export function dequantizeBehind(value: Value): Operation | undefined {
  const { producer } = skipLayoutOps(value);
  if (producer && isHalfWidening(producer)) return dequantizeBehind(producer.inputs[0]);
  return producer?.kind === "dequantize" ? producer : undefined;
}

/** Whether `op`, which decodes or widens, reads a constant or a parameter, and not a value that its graph computes. */
export function decodesStored({ inputs }: Operation): boolean {
  const { producer } = skipLayoutOps(inputs[0]);
  return !producer || Boolean(producer.traits.literal);
}

/**
 * Whether `value` is known to be an integer that fits in int16, judging by its dtype or by the dtypes that it is
 * decoded from.
 */
export function fitsInt16(value: Value): boolean {
  const { producer, type } = skipLayoutOps(value);
  if (isByte(type) || type.dtype === "int16") return true;
  if (producer?.kind === "pad") return splatValueOf(producer.inputs[1]) === 0 && fitsInt16(producer.inputs[0]);
  if (producer?.kind !== "dequantize" || type.dtype !== "int32") return false;
  const [stored, zero, scale] = producer.inputs;
  return (
    splatValueOf(scale) === 1 &&
    (splatValueOf(zero) === 0 ? fitsInt16(stored) : isByte(stored.type) && isByte(zero.type))
  );
}
