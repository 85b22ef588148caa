import { isFloat } from "../../compiler/ir/dtype.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { atNode } from "../imported/nodes.ts";
import { allSteps, type Body, bodiesOf, type Slot, type Step } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import { CONSTANTS } from "./ops/layout/constants.ts";
import { positionsAt } from "./ops/record.ts";

// Tells a model's parameters from its other constants. A parameter is traced under `grad`, so that a constant which
// must be known, such as the scales of a Resize, cannot be one.

const LARGEST_SETTING = 64;

const readsOnlySizes = ({ op }: Step): boolean => OPS.get(op)?.readsOnlyShape ?? false;

/** The inputs of a node that are settings, and not data. */
function settingsOf({ op, node, inputs }: Step): Slot[] {
  const { shapeInputs = [], settingInputs = [] } = OPS.get(op) ?? {};
  const positions: number[] = [];
  atNode(node, () => {
    positions.push(...positionsAt(node, shapeInputs), ...positionsAt(node, settingInputs));
    return [];
  });
  return positions.flatMap((position) => inputs[position] ?? []);
}

/** The slots that settings are worked out from, where that takes only constants and sizes. */
function settingSources(steps: readonly Step[]): Set<Slot> {
  const fixed = new Set<Step | undefined>();
  const isFixed = (slot: Slot): boolean => Boolean(slot.stored) || fixed.has(slot.producer);
  for (const step of steps) if (readsOnlySizes(step) || step.reads.every(isFixed)) fixed.add(step);
  const sources = new Set(steps.flatMap(settingsOf).filter(isFixed));
  for (const { producer } of sources) {
    if (producer && !readsOnlySizes(producer)) for (const slot of producer.reads) sources.add(slot);
  }
  return sources;
}

export interface Constants {
  /** The initializers and the results of Constant nodes. */
  readonly values: ReadonlyMap<Slot, Tensor>;
  /** Those that are parameters, by the name under which the model lists them. */
  readonly weights: ReadonlyMap<string, Slot>;
}

/** Reads all the constants that `main` needs, so that any fault in one comes out now, and not at the first call. */
export function constantsOf(main: Body): Constants {
  const values = new Map<Slot, Tensor>();
  const weights = new Map<string, Slot>();
  const settings = settingSources(allSteps(main));

  function add(slot: Slot, value: Tensor, mayBeWeight: boolean): void {
    values.set(slot, value);
    const size = value.size as number;
    if (!mayBeWeight || !isFloat(value.dtype) || size === 0 || (settings.has(slot) && size <= LARGEST_SETTING)) return;
    // Subgraphs that stand side by side may use the same names.
    let { name } = slot;
    for (let copy = 2; weights.has(name); copy++) name = `${slot.name}#${copy}`;
    weights.set(name, slot);
  }

  function visit(body: Body, inFunction: boolean): void {
    for (const slot of body.initializers) add(slot, slot.stored?.() as Tensor, !inFunction);
    for (const { op, node, outputs } of body.steps) {
      if (op !== "Constant" || !outputs[0]) continue;
      const [value] = atNode(node, () => [CONSTANTS.Constant.run([], node) as Tensor]);
      add(outputs[0], value, !inFunction && value.ndim > 0);
    }
    for (const step of body.steps) for (const inner of bodiesOf(step)) visit(inner, inFunction || Boolean(step.callee));
  }

  visit(main, false);
  return { values, weights };
}
