import { isFloat } from "../../compiler/ir/dtype.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { atNode, withNodeInErrors } from "../imported/nodes.ts";
import { allNodes, bodiesOf, type GraphNode, type ResolvedGraph, type Slot } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import { CONSTANTS } from "./ops/layout/constants.ts";
import { positionsAt } from "./ops/record.ts";

// Decides which of a model's constants are weights. A weight is traced under `grad`, so a constant whose value must be
// known at trace time, such as the scales of a Resize, cannot be one. Those constants are called settings.

const MAX_SETTING_ELEMENTS = 64;

const readsOnlySizes = ({ op }: GraphNode): boolean => OPS.get(op)?.readsOnlyShape ?? false;

/** The inputs of a node that are settings rather than data. */
function settingsOf({ op, view, inputs }: GraphNode): Slot[] {
  const { shapeInputs = [], settingInputs = [] } = OPS.get(op) ?? {};
  const positions = withNodeInErrors(view, () => [
    ...positionsAt(view, shapeInputs),
    ...positionsAt(view, settingInputs),
  ]);
  return positions.flatMap((position) => inputs[position] ?? []);
}

/** The slots that settings are computed from. A setting that also depends on data is not followed. */
function settingSources(nodes: readonly GraphNode[]): Set<Slot> {
  const fixed = new Set<GraphNode | undefined>();
  const isFixed = (slot: Slot): boolean => Boolean(slot.initializer) || fixed.has(slot.producer);
  for (const node of nodes) if (readsOnlySizes(node) || node.reads.every(isFixed)) fixed.add(node);
  const sources = new Set(nodes.flatMap(settingsOf).filter(isFixed));
  for (const { producer } of sources) {
    if (producer && !readsOnlySizes(producer)) for (const slot of producer.reads) sources.add(slot);
  }
  return sources;
}

export interface Constants {
  /** The initializers and the results of Constant nodes. */
  readonly values: ReadonlyMap<Slot, Tensor>;
  /** The constants that are weights, by their key in `model.weights`. */
  readonly weights: ReadonlyMap<string, Slot>;
}

/** Decodes all the constants that `main` needs, so that a damaged one is reported at loading and not at the first call. */
export function constantsOf(main: ResolvedGraph): Constants {
  const values = new Map<Slot, Tensor>();
  const weights = new Map<string, Slot>();
  const settings = settingSources(allNodes(main));

  function add(slot: Slot, value: Tensor, mayBeWeight: boolean): void {
    values.set(slot, value);
    const size = value.size as number;
    if (!mayBeWeight || !isFloat(value.dtype) || size === 0 || (settings.has(slot) && size <= MAX_SETTING_ELEMENTS)) {
      return;
    }
    // Sibling subgraphs may use the same names.
    let { name } = slot;
    for (let copy = 2; weights.has(name); copy++) name = `${slot.name}#${copy}`;
    weights.set(name, slot);
  }

  function visit(body: ResolvedGraph, inFunction: boolean): void {
    for (const slot of body.initializers) add(slot, slot.initializer?.() as Tensor, !inFunction);
    for (const { op, view, outputs } of body.nodes) {
      if (op !== "Constant" || !outputs[0]) continue;
      const [value] = atNode(view, () => [CONSTANTS.Constant.run([], view) as Tensor]);
      add(outputs[0], value, !inFunction && value.ndim > 0);
    }
    for (const node of body.nodes) for (const inner of bodiesOf(node)) visit(inner, inFunction || Boolean(node.callee));
  }

  visit(main, false);
  return { values, weights };
}
