import { addDims, type Dim, mulDims, subDims } from "../../compiler/ir/dim.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import { isStatic, sizeOf } from "../../compiler/ir/types.ts";
import { Tensor, type Traced } from "../../library/core/tensor.ts";
import { knownAt } from "./known.ts";

// Two integers that depend on data may still lie a known distance apart, as `i` and `i + 1` do in a loop.

/** Element `at` of `value`. */
interface Place {
  readonly value: Value;
  readonly at: number;
}

/** `scale * place + offset`. */
interface Line extends Place {
  readonly scale: Dim;
  readonly offset: Dim;
}

/** `line` in terms of an operand of the op that made its value. */
function stepBack(line: Line, known: (place: Place) => Dim | undefined): Line | undefined {
  const { value, scale, offset } = line;
  const { kind, inputs = [] } = value.producer ?? {};
  if (!inputs.every(({ type }) => isStatic(type.shape) && (type.dtype === "int32" || type.dtype === "int64"))) return;
  if (kind === "reshape" || kind === "convert") return { ...line, value: inputs[0] };
  if (value.type.shape.length > 1) return undefined;
  if (kind === "concatenate") {
    let { at } = line;
    for (const part of inputs) {
      if (at < (sizeOf(part.type) as number)) return { ...line, value: part, at };
      at -= sizeOf(part.type) as number;
    }
  }
  if (kind !== "add" && kind !== "sub" && kind !== "mul") return undefined;
  const [left, right] = inputs.map((input) => ({ value: input, at: sizeOf(input.type) === 1 ? 0 : line.at }));
  const [rest, fixed] = known(right) === undefined && kind !== "sub" ? [right, known(left)] : [left, known(right)];
  if (fixed === undefined) return undefined;
  const scaled = mulDims(scale, fixed);
  if (kind === "mul") return { ...rest, scale: scaled, offset };
  return { ...rest, scale, offset: (kind === "add" ? addDims : subDims)(offset, scaled) };
}

function lineOf(x: Tensor, at: number): Line {
  const { trace, value } = x.source as Traced;
  const known = (place: Place) => knownAt(new Tensor(place.value.type, { trace, value: place.value }), place.at);
  let line: Line = { value, at, scale: 1, offset: 0 };
  for (let next: Line | undefined = line; next; next = stepBack(line, known)) line = next;
  return line;
}

/** How far element `at` of `end` lies beyond that of `start`, if both are traced and that is the same for all data. */
export function knownGap(start: Tensor, end: Tensor, at = 0): Dim | undefined {
  if (!start.traced || !end.traced) return undefined;
  const from = lineOf(start, at);
  const to = lineOf(end, at);
  const parallel = from.value === to.value && from.at === to.at && from.scale === to.scale;
  return parallel ? subDims(to.offset, from.offset) : undefined;
}
