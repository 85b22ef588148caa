import { addDims, type Dim, mulDims, subDims } from "../../compiler/ir/dim.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import { isStatic, sizeOf } from "../../compiler/ir/types.ts";
import { Tensor, type TracedSource } from "../../library/core/tensor.ts";
import { knownAt } from "./known.ts";

// Two integers that depend on data may still differ by a known amount, as `i` and `i + 1` do in a loop. This lets a slice
// from one to the other have a static length.

/** Element `at` of `value`. */
interface ElementRef {
  readonly value: Value;
  readonly at: number;
}

/** `scale * element + offset`. */
interface Affine extends ElementRef {
  readonly scale: Dim;
  readonly offset: Dim;
}

/** Rewrites `affine` in terms of an operand of the op that produced its value, if that op is affine too. */
function stepBack(affine: Affine, known: (element: ElementRef) => Dim | undefined): Affine | undefined {
  const { value, scale, offset } = affine;
  const { kind, inputs = [] } = value.producer ?? {};
  if (!inputs.every(({ type }) => isStatic(type.shape) && (type.dtype === "int32" || type.dtype === "int64"))) return;
  if (kind === "reshape" || kind === "convert") return { ...affine, value: inputs[0] };
  if (value.type.shape.length > 1) return undefined;
  if (kind === "concatenate") {
    let { at } = affine;
    for (const part of inputs) {
      if (at < (sizeOf(part.type) as number)) return { ...affine, value: part, at };
      at -= sizeOf(part.type) as number;
    }
  }
  if (kind !== "add" && kind !== "sub" && kind !== "mul") return undefined;
  const [left, right] = inputs.map((input) => ({ value: input, at: sizeOf(input.type) === 1 ? 0 : affine.at }));
  const [rest, fixed] = known(right) === undefined && kind !== "sub" ? [right, known(left)] : [left, known(right)];
  if (fixed === undefined) return undefined;
  const scaled = mulDims(scale, fixed);
  if (kind === "mul") return { ...rest, scale: scaled, offset };
  return { ...rest, scale, offset: (kind === "add" ? addDims : subDims)(offset, scaled) };
}

function affineOf(x: Tensor, at: number): Affine {
  const { trace, value } = x.source as TracedSource;
  const known = (element: ElementRef) =>
    knownAt(new Tensor(element.value.type, { trace, value: element.value }), element.at);
  let affine: Affine = { value, at, scale: 1, offset: 0 };
  for (let next: Affine | undefined = affine; next; next = stepBack(affine, known)) affine = next;
  return affine;
}

/** `end[at] - start[at]`, if both tensors are traced and the difference does not depend on data. */
export function knownDifference(start: Tensor, end: Tensor, at = 0): Dim | undefined {
  if (!start.traced || !end.traced) return undefined;
  const from = affineOf(start, at);
  const to = affineOf(end, at);
  const sameSlope = from.value === to.value && from.at === to.at && from.scale === to.scale;
  return sameSlope ? subDims(to.offset, from.offset) : undefined;
}
