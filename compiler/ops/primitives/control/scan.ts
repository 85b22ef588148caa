import { storedLength, type TensorData } from "../../../../runtime/arrays.ts";
import { attribute } from "../../../ir/attributes.ts";
import { typesOf, type Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import type { TensorType } from "../../../ir/types.ts";
import { mergeByMask, splitList, whereTrue } from "../../masks.ts";
import { multiPrimitive } from "../../primitive.ts";
import { checkTypes, fixedPoint } from "../../regions.ts";
import { ensureBatched, moveAxis } from "../../rules/batching.ts";
import { allocate } from "../../rules/strided.ts";
import { inline } from "../../walk.ts";
import { emitScan, type ScanAttributes, scanOperands } from "./scan-form.ts";
import { partialEvalScan, transposeScan } from "./scan-reverse.ts";

function entryOf({ dtype, shape: [, ...shape], data }: TensorData, position: number): TensorData {
  const size = storedLength(dtype, shape);
  return { dtype, shape, data: data.slice(position * size, (position + 1) * size) };
}

/**
 * A loop over the first axis of `xs`, which has `length` entries.
 *
 *   op:     (constants, initial state, xs)         -> (final state, stacked outputs)
 *   region: (constants, state, one entry of each x) -> (next state, outputs)
 */
export const scan = multiPrimitive<ScanAttributes>({
  name: "scan",
  control: "loop",
  arity: { atLeast: 0 },
  regions: 1,
  attributes: {
    constants: attribute.natural,
    carries: attribute.natural,
    length: attribute.dim,
    reverse: attribute.flag,
  },
  infer: (inputs, attributes, { regions: [body], sizes }) => {
    const { length, carries } = attributes;
    if (!sizes.atLeast(length, 0)) fail("invalid-argument", `The length of scan cannot be negative, but is ${length}.`);
    if (attributes.constants + carries > inputs.length) {
      fail(
        "invalid-argument",
        `scan has fewer operands than its ${attributes.constants + carries} constants and carries.`,
      );
    }
    const stacked = ({ dtype, shape }: TensorType): TensorType => ({ dtype, shape: [length, ...shape] });
    const [constants, state, entries] = scanOperands(typesOf(body.parameters), attributes);
    const [next, outputs] = splitList(typesOf(body.results), carries);
    checkTypes("The operands of scan", inputs, [...constants, ...state, ...entries.map(stacked)], sizes);
    checkTypes("The first results of scan's body", next, state, sizes);
    return [...state, ...outputs.map(stacked)];
  },

  evaluate: (inputs, attributes, { outputs, regions: [body], run }) => {
    const length = attributes.length as number;
    let [constants, state, xs] = scanOperands(inputs, attributes);
    const ys = outputs.slice(state.length).map(allocate);
    for (let step = 0; step < length; step++) {
      const position = attributes.reverse ? length - 1 - step : step;
      const results = run(body, [...constants, ...state, ...xs.map((x) => entryOf(x, position))]);
      state = results.slice(0, state.length);
      for (const [i, { data }] of results.slice(state.length).entries()) ys[i].set(data, position * data.length);
    }
    return [...state.map(({ data }) => data), ...ys];
  },

  jvp: (b, { inputs, tangents, attributes, regions: [body], transforms }) => {
    const [activeConstants, activeInitially, activeXs] = scanOperands(tangents.map(Boolean), attributes);
    const [dual, activeState] = fixedPoint(activeInitially, (mask) => {
      const result = transforms.jvp(body, [...activeConstants, ...mask, ...activeXs], mask);
      return [result, result.active];
    });
    const [constants, state, xs] = scanOperands(inputs, attributes);
    const [dConstants, dState, dXs] = scanOperands(tangents, attributes);
    const seeds = state.flatMap(({ type }, i) => (activeState[i] ? (dState[i] ?? b.zeros(type)) : []));
    const outputCount = body.results.length - state.length;
    const [finalState, ys] = emitScan(
      b,
      attributes,
      [
        [...constants, ...(whereTrue(dConstants, activeConstants) as Value[])],
        [...state, ...seeds],
        [...xs, ...(whereTrue(dXs, activeXs) as Value[])],
      ],
      (r, ...groups) => {
        // The scan interleaves primals and tangents group by group, but `dual` takes and returns all primals first.
        const [c, dc] = splitList(groups[0], constants.length);
        const [s, ds] = splitList(groups[1], state.length);
        const [x, dx] = splitList(groups[2], xs.length);
        const results = inline(r, dual.graph, [...c, ...s, ...x, ...dc, ...ds, ...dx]);
        const [next, y, dNext, dy] = splitList(results, state.length, outputCount, seeds.length);
        return [...next, ...dNext, ...y, ...dy];
      },
    );
    const [last, dLast] = splitList(finalState, state.length);
    const [stacks, dStacks] = splitList(ys, outputCount);
    return { outputs: [...last, ...stacks], tangents: mergeByMask(dual.active, [...dLast, ...dStacks]) };
  },

  partialEval: partialEvalScan,
  transpose: transposeScan,

  batch: (b, { inputs, batched, size, attributes, regions: [body], transforms }) => {
    const [batchedConstants, batchedInitially, batchedXs] = scanOperands(batched, attributes);
    const [batchedBody, batchedState] = fixedPoint(batchedInitially, (mask) => {
      const step = transforms.batch(body, [...batchedConstants, ...mask, ...batchedXs], size, mask);
      return [step, step.batched];
    });
    const [constants, state, xs] = scanOperands(inputs, attributes);
    const operands = [
      ...constants,
      ...ensureBatched(b, state, batchedInitially, batchedState, size),
      ...xs.map((x, i) => (batchedXs[i] ? moveAxis(b, x, 0, 1) : x)),
    ];
    // A scan stacks along the first axis, so the batch axis of `xs` and of the stacked outputs is the second.
    const outputs = b
      .emit("scan", operands, attributes, [batchedBody.graph])
      .map((output, i) => (i >= state.length && batchedBody.batched[i] ? moveAxis(b, output, 1, 0) : output));
    return { outputs, batched: batchedBody.batched };
  },

  lower: null,
});
