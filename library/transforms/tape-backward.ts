import { Graph } from "../../compiler/ir/graph.ts";
import { newBuilder } from "../../compiler/ops/index.ts";
import type { Mask } from "../../compiler/ops/masks.ts";
import { walkAndRelease, withoutDeadCode } from "../../compiler/ops/walk.ts";
import { vjpGraphs } from "../../compiler/transforms/vjp.ts";
import { apply, currentContext } from "../core/dispatch.ts";
import { replay } from "../core/replay.ts";
import type { TapeEntry } from "../core/tape-recording.ts";
import type { Tensor } from "../core/tensor.ts";

// The backward pass of a tape. Each recorded step is differentiated as a graph of its own, with the same rules as
// `grad`.

type Cotangent = Tensor | undefined;

function graphOf({ action, inputs }: TapeEntry): Graph {
  if (action instanceof Graph) return action;
  const builder = newBuilder(action.kind);
  const parameters = inputs.map((input) => builder.addParameter((input as Tensor).type));
  return builder.finalize(builder.addOperation(action.kind, parameters, action));
}

/**
 * Computes the residuals of a step by running `forward`, the forward half of its VJP. The step's own op is not run
 * again: its recorded outputs are reused.
 */
function residualsOf(
  { action, inputs, outputs }: TapeEntry,
  graph: Graph,
  forward: Graph,
  sizes: Map<string, number>,
): Tensor[] {
  const needed = withoutDeadCode(new Graph({ ...forward, results: forward.results.slice(outputs.length) }));
  if (action instanceof Graph) return replay(needed, inputs, sizes);
  const [{ kind, attributes, regions }] = graph.operations;
  return walkAndRelease(needed, inputs as Tensor[], (op, operands) => {
    const isSame = op.kind === kind && op.attributes === attributes && op.regions === regions;
    return isSame && operands.every((operand, i) => operand === inputs[i])
      ? outputs
      : currentContext().apply(op.kind, operands, op);
  });
}

/** Returns the cotangents of the `active` inputs of `step`, given those of its outputs. */
function pullBack(step: TapeEntry, active: Mask, cotangents: readonly Cotangent[]): Cotangent[] {
  const graph = graphOf(step);
  const { forward, backward, seeded, reached } = vjpGraphs(graph, active, cotangents.map(Boolean));
  if (!seeded.includes(true)) return [];
  const seeds = cotangents.filter((_, i) => seeded[i]) as Tensor[];
  const sparse = withoutDeadCode(new Graph({ ...backward, results: backward.results.filter((_, i) => reached[i]) }));
  const sizes = new Map<string, number>();
  const parts = replay(sparse, [...residualsOf(step, graph, forward, sizes), ...seeds], sizes);
  let position = 0;
  let next = 0;
  return active.map((isActive) => (isActive && reached[position++] ? parts[next++] : undefined));
}

/** Returns the steps that `targets` depend on, in the order that they ran. */
function stepsBehind(targets: readonly Tensor[], producers: WeakMap<Tensor, TapeEntry | null>): TapeEntry[] {
  const steps = new Set(targets.flatMap((target) => producers.get(target) ?? []));
  for (const { inputs, followed } of steps) {
    for (const [i, input] of inputs.entries()) {
      const producer = followed[i] && producers.get(input as Tensor);
      if (producer) steps.add(producer);
    }
  }
  return [...steps].sort((a, b) => a.order - b.order);
}

/**
 * Returns the cotangent of each of `sources`, given the `seeds` of `targets`. It is undefined if no target depends on
 * the source.
 */
export function backpropagate(
  producers: WeakMap<Tensor, TapeEntry | null>,
  targets: readonly Tensor[],
  seeds: readonly Cotangent[],
  sources: readonly Tensor[],
): Cotangent[] {
  const watchedSources = new Set(sources.filter((source) => producers.has(source)));
  const dependent = new Set<unknown>(watchedSources);
  const path = stepsBehind(targets, producers).flatMap((step) => {
    const active = step.inputs.map((input, i) => step.followed[i] && dependent.has(input));
    if (!active.includes(true)) return [];
    for (const output of step.outputs) dependent.add(output);
    return { step, active };
  });

  const totals = new Map<Tensor, Tensor>();
  const accumulate = (tensor: Tensor, cotangent: Cotangent): void => {
    if (!cotangent || !dependent.has(tensor)) return;
    const total = totals.get(tensor);
    totals.set(tensor, total ? apply("add", [total, cotangent]) : cotangent);
  };
  for (const [i, target] of targets.entries()) accumulate(target, seeds[i]);

  for (const { step, active } of path.reverse()) {
    const cotangents = step.outputs.map((output) => {
      const total = totals.get(output);
      if (!watchedSources.has(output)) totals.delete(output);
      return total;
    });
    if (!cotangents.some(Boolean)) continue;
    for (const [i, part] of pullBack(step, active, cotangents).entries()) accumulate(step.inputs[i] as Tensor, part);
  }
  return sources.map((source) => totals.get(source));
}
