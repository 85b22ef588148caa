import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { debug, np } from "../../../library/namespaces.ts";
import { numbersOf, sizeTensor, valueNow } from "../../imported/known.ts";
import type { OnnxNode } from "../ops/node.ts";
import { asSequence, asTensor, asTensors, itemsOf, type OnnxValue, Sequence, type ValueOps } from "../values.ts";
import { scalarOf } from "./conditions.ts";

/** A position in a sequence of `length` items, from 0 to `last`. A negative one counts from the end. */
function positionOf(given: OnnxValue, length: number, last = length - 1): number {
  const [position] = given ? numbersOf(scalarOf(given, "Its position"), "its position") : [last];
  const index = position < 0 && given ? position + length : position;
  if (index >= 0 && index <= last) return index;
  return fail("invalid-index", `The position ${position} is outside a sequence of ${length} tensors.`);
}

function takeChecked(stacked: Tensor, position: Tensor): Tensor {
  const length = sizeTensor(stacked.type.shape[0], position.dtype);
  const isInside = np.logicalAnd(position.less(length), position.greaterEqual(length.neg()));
  debug.assert(isInside, "The position of a SequenceAt is outside its sequence.");
  return np.take(stacked, position, { axis: 0 });
}

function itemAt(sequence: Sequence, given: OnnxValue): Tensor {
  const position = scalarOf(given, "Its position");
  if (sequence.appended) return takeChecked(sequence.stacked(), position);
  const { items } = sequence;
  if (typeof valueNow(position) === "number") return items[positionOf(given, items.length)];
  return np.take(np.stack(items), position, { axis: 0 });
}

function pieces(x: Tensor, split: Tensor | undefined, node: OnnxNode): Tensor[] {
  const axis = node.int("axis", 0);
  if (!split && node.int("keepdims", 1) === 0) return np.unstack(x, { axis });
  const sizes = split ? numbersOf(split, "its split") : [1];
  const size = x.type.shape.at(axis) ?? fail("invalid-axis", `The axis ${axis} is outside a tensor of rank ${x.ndim}.`);
  const isList = split !== undefined && split.ndim > 0;
  if (sizes.some((part) => part < (isList ? 0 : 1))) fail("invalid-model", "Its split must be positive.");
  if (isList) {
    const ends: number[] = [];
    for (const part of sizes) ends.push((ends.at(-1) ?? 0) + part);
    const end = ends.at(-1);
    if (typeof size === "number" && end !== size) fail("shape-mismatch", `Its split adds up to ${end}, not ${size}.`);
    return np.split(x, ends.slice(0, -1), { axis });
  }
  const [length] = numbersOf(sizeTensor(size), "the size that it splits");
  const cuts = range(1, Math.max(Math.ceil(length / sizes[0]), 1)).map((i) => i * sizes[0]);
  return length === 0 ? [] : np.split(x, cuts, { axis });
}

export const SEQUENCES: ValueOps = {
  Identity: { opsets: [1, 29], runOnValues: ([value]) => [value] },
  Optional: {
    opsets: [15, 27],
    // A hint for type inference.
    ignoredAttributes: ["type"],
    requiredInputs: [],
    runOnValues: ([value]) => [value ?? null],
  },
  OptionalHasElement: { opsets: [15, 27], requiredInputs: [], runOnValues: ([value]) => [np.array(Boolean(value))] },
  OptionalGetElement: {
    opsets: [15, 27],
    runOnValues: ([value]) => [value ?? fail("invalid-argument", "Its optional is empty.")],
  },
  SequenceEmpty: {
    opsets: [11, 29],
    // A hint for type inference.
    ignoredAttributes: ["dtype"],
    requiredInputs: [],
    runOnValues: () => [new Sequence([])],
  },
  SequenceConstruct: {
    opsets: [11, 29],
    requiredInputs: "all",
    runOnValues: (inputs) => [new Sequence(asTensors(inputs, "An item"))],
  },
  SequenceLength: { opsets: [11, 29], runOnValues: ([sequence]) => [sizeTensor(asSequence(sequence).length, "int64")] },
  SequenceAt: {
    opsets: [11, 29],
    requiredInputs: [0, 1],
    runOnValues: ([sequence, position]) => [itemAt(asSequence(sequence), position)],
  },
  SequenceInsert: {
    opsets: [11, 29],
    requiredInputs: [0, 1],
    runOnValues: ([sequence, item, position]) => {
      const items = itemsOf(sequence);
      return [
        new Sequence(items.toSpliced(positionOf(position, items.length, items.length), 0, asTensor(item, "An item"))),
      ];
    },
  },
  SequenceErase: {
    opsets: [11, 29],
    runOnValues: ([sequence, position]) => {
      const items = itemsOf(sequence);
      return [new Sequence(items.toSpliced(positionOf(position, items.length), 1))];
    },
  },
  SequenceMap: {
    opsets: [17, 29],
    attributes: ["body"],
    dtypesFrom: ({ graphs }, output) => [graphs.get("body")?.outputs[output]],
    runOnValues: (inputs, node, graph) => {
      const rows = itemsOf(inputs[0]).map((_, i) =>
        asTensors(graph("body")(inputs.map((x) => (x instanceof Sequence ? x.items[i] : x))), "A result of its body"),
      );
      return range(0, node.outputCount).map((k) => new Sequence(rows.map((row) => row[k])));
    },
  },
  SplitToSequence: {
    opsets: [11, 29],
    attributes: ["axis", "keepdims"],
    shapeInputs: [1],
    runOnValues: ([x, split], node) => [
      new Sequence(pieces(asTensor(x, "Its input"), split ? asTensor(split, "Its split") : undefined, node)),
    ],
  },
  ConcatFromSequence: {
    opsets: [11, 29],
    attributes: ["axis", "new_axis"],
    runOnValues: ([value], node) => {
      const sequence = asSequence(value);
      const axis = node.int("axis");
      if (!node.int("new_axis", 0)) return [sequence.concatenated(axis)];
      return [sequence.appended ? np.moveaxis(sequence.stacked(), 0, axis) : np.stack(sequence.items, { axis })];
    },
  },
};
