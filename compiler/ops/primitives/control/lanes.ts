import { isInexact } from "../../../ir/dtype.ts";
import type { Graph, Value } from "../../../ir/graph.ts";
import { axesOf } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import type { Mask } from "../../masks.ts";

// Helpers for batching loops and branches. A lane is one example of a batch, and `lanes` is a bool vector that marks
// the active ones. Under `vmap`, the lanes may disagree on which branch to take or on when to stop.

export const anyLane = (b: Emitter, lanes: Value): Value => b.op("reduce_or", [lanes], { axes: [0] });

/** `x` in the `lanes` that are true, and `y` in the others. */
export const selectLanes = (b: Emitter, lanes: Value, x: Value, y: Value): Value => {
  const condition = b.restoreAxes(lanes, x.type.shape, axesOf(x.type.shape).slice(1));
  return b.withMarks({ showsLanes: lanes }, () => b.select(condition, x, y));
};

/**
 * Recognises a `while` that has already been batched, which runs while any lane is running and leaves the others
 * unchanged:
 *
 *     while (any(running)) { x = select(running, …, x); running = and(running, …); }
 *
 * Returns the position of `running` among the parameters.
 */
export function runningLanesOf([condition, body]: readonly Graph[]): number | undefined {
  let [flags] = condition.results;
  while (flags.producer?.kind === "reduce_or") [flags] = flags.producer.inputs;
  const position = condition.parameters.indexOf(flags);
  if (position < 0) return undefined;
  const isRunning = (value: Value): boolean =>
    value.producer?.traits.layout ? isRunning(value.producer.inputs[0]) : value === body.parameters[position];
  const state = body.parameters.slice(-body.results.length);
  const isUnchangedWhenIdle = (next: Value, i: number): boolean => {
    if (next === state[i]) return true;
    const { kind, inputs = [] } = next.producer ?? {};
    if (kind === "and") return state[i] === body.parameters[position] && inputs.includes(state[i]);
    return kind === "select" && isRunning(inputs[0]) && inputs[2] === state[i];
  };
  return body.results.every(isUnchangedWhenIdle) ? position : undefined;
}

/**
 * Calls `emit`, and marks its ops for `findNaN`: they run in every lane, but their results are used only in `lanes`.
 */
export const forLanes = <T>(b: Emitter, lanes: Value, emit: () => T): T =>
  b.withMarks({ lanes: [...(b.origin.location?.marks?.lanes ?? []), lanes] }, emit);

export const withoutDerivative = (b: Emitter, x: Value): Value =>
  isInexact(x.type.dtype) ? b.op("stop_gradient", [x]) : x;

/**
 * Overwrites the idle lanes of `values` with a copy of an active lane. Code that runs on the result sees only data that
 * was meant for it, so its checks pass, its loops end, and it produces no NaN that a derivative could pick up.
 */
export function fillIdleLanes(b: Emitter, lanes: Value, values: readonly Value[], batched: Mask): Value[] {
  const positions = b.iota(lanes.type.shape, 0);
  // The padding gives an empty batch a maximum.
  const candidates = b.pad(b.select(lanes, positions, 0), { low: [0], high: [1], interior: [0] });
  const sources = b.select(lanes, positions, b.op("reduce_max", [candidates], { axes: [0] }));
  return values.map((x, i) =>
    batched[i] ? selectLanes(b, lanes, x, b.op("gather", [withoutDerivative(b, x), sources], { axes: [0] })) : x,
  );
}
