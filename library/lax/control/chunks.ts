import { type Dim, floorDivDims, mulDims, subDims } from "../../../compiler/ir/dim.ts";
import type { Graph } from "../../../compiler/ir/graph.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { splitList } from "../../../compiler/ops/masks.ts";
import { buildRegion } from "../../../compiler/ops/regions.ts";
import { walkAndEmit } from "../../../compiler/ops/walk.ts";
import { describe } from "../../core/arguments.ts";
import { apply, currentContext } from "../../core/dispatch.ts";
import type { Tensor } from "../../core/tensor.ts";
import { broadcast, narrow, reshape } from "../../primitives/views.ts";

// Loops that process several entries in each iteration: the option `unroll`, and the `batchSize` of `lax.map`.

/**
 * Splits sequences of `length` entries into `count` whole chunks of `size`, and a remainder that comes last or first.
 */
export function splitIntoChunks(length: Dim, size: number, restFirst = false) {
  const count = floorDivDims(length, size);
  const whole = mulDims(count, size);
  const remainder = subDims(length, whole);
  const part = (x: Tensor, first: Dim, entries: Dim): Tensor =>
    narrow(broadcast(x, x.type.shape.with(0, length)), 0, first, entries);
  return {
    count,
    remainder,
    chunks: (x: Tensor): Tensor =>
      reshape(part(x, restFirst ? remainder : 0, whole), x.type.shape.toSpliced(0, 1, count, size)),
    rest: (x: Tensor): Tensor => part(x, restFirst ? 0 : whole, remainder),
    join(chunks: Tensor, rest?: Tensor): Tensor {
      const flat = reshape(chunks, chunks.type.shape.toSpliced(0, 2, whole));
      return rest ? apply("concatenate", restFirst ? [rest, flat] : [flat, rest], { axis: 0 }) : flat;
    },
  };
}

/** Returns how many steps one iteration takes under the option `unroll`. */
export function unrollFactor(caller: string, unroll: unknown, length: Dim): number {
  if (unroll === undefined || unroll === null || unroll === false) return 1;
  if (unroll !== true && !(Number.isSafeInteger(unroll) && (unroll as number) >= 0)) {
    fail("invalid-option", `The option unroll of ${caller} must be a boolean or a count, but got ${describe(unroll)}.`);
  }
  const steps = unroll === true || unroll === 0 ? Infinity : (unroll as number);
  if (typeof length === "number") return Math.max(Math.min(steps, length), 1);
  if (steps < Infinity) return steps;
  return fail("invalid-option", `${caller} cannot unroll all of ${length} steps. Give the option unroll a count.`);
}

export interface ScanCall {
  readonly body: Graph;
  readonly constants: readonly Tensor[];
  readonly state: readonly Tensor[];
  readonly xs: readonly Tensor[];
  readonly length: Dim;
  readonly reverse: boolean;
}

/** Builds the body of a scan that runs `steps` copies of the original body. */
function unrolledBody({ body, constants, state, reverse }: ScanCall, steps: number): Graph {
  const [fixed, carried, entries] = splitList(
    body.parameters.map(({ type }) => type),
    constants.length,
    state.length,
  );
  const chunks = entries.map(({ dtype, shape }) => ({ dtype, shape: [steps, ...shape] }));
  return buildRegion(body, [fixed, carried, chunks], (b, shared, initial, xs) => {
    for (const condition of body.conditions) b.builder.sizes.assume(condition);
    let current = initial;
    const ys = range(0, steps).map((step) => {
      const rows = xs.map((x, i) => b.reshape(b.narrow(x, 0, reverse ? steps - 1 - step : step, 1), entries[i].shape));
      const outputs = walkAndEmit(b, body, [...shared, ...current, ...rows], (_, op, operands) =>
        b.clone(op, operands),
      );
      current = outputs.slice(0, state.length);
      return outputs.slice(state.length).map((y) => b.reshape(y, [1, ...y.type.shape]));
    });
    if (reverse) ys.reverse();
    const stacked = ys[0].map((_, i) => {
      const rows = ys.map((row) => row[i]);
      return b.op("concatenate", rows, { axis: 0 });
    });
    return [...current, ...stacked];
  });
}

/** Applies the op `scan`, unrolled by `steps`. Returns the final state and then the stacked outputs. */
export function applyScan(call: ScanCall, steps = 1): Tensor[] {
  const { body, constants, state, xs, length, reverse } = call;
  if (steps === 1) {
    const attributes = { constants: constants.length, carries: state.length, length, reverse };
    return currentContext().apply("scan", [...constants, ...state, ...xs], { attributes, regions: [body] });
  }
  const { count, remainder, chunks, rest, join } = splitIntoChunks(length, steps, reverse);
  const main = applyScan({ ...call, body: unrolledBody(call, steps), xs: xs.map(chunks), length: count });
  const [reached, ys] = splitList(main, state.length);
  if (remainder === 0) return [...reached, ...ys.map((y) => join(y))];
  const [final, tails] = splitList(
    applyScan({ ...call, state: reached, xs: xs.map(rest), length: remainder }),
    state.length,
  );
  return [...final, ...ys.map((y, i) => join(y, tails[i]))];
}
