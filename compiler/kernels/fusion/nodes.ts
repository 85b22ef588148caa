import { isFloat, NUMBER_DTYPE } from "../../ir/dtype.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import type { ByKind } from "../../ir/kinds.ts";
import { fail } from "../../ir/location.ts";
import { type Shape, sameShape, sizeOf } from "../../ir/types.ts";
import { primitiveOf } from "../../ops/index.ts";
import type { ContractionLowering, ElementLowering, Lowering } from "../../ops/lowering.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { decodesStored, dequantizeBehind, widensHalves } from "../../ops/primitives/dequantize.ts";
import type { TargetLimits } from "../../target.ts";
import type { MaterializeReason } from "./blockers.ts";
import { isCheapSpread, repeatsAlongShortAxis, writtenOut } from "./short-axes.ts";
import { asStencil, findStencils, NO_STENCILS } from "./stencils.ts";
import { NO_WIDTHS, type Width, widthsOf } from "./widths.ts";

// The first half of fusion. An op is either inlined, and computed afresh wherever it is read, or a node, computed once.

/** An op that is computed once, together with the inlined ops that feed it. */
export interface Node {
  readonly op: Operation;
  readonly lowering: Lowering;
  /** Its place among the nodes. */
  readonly order: number;
  /** The number of ops in it. */
  readonly weight: number;
  /** The nodes' results, parameters and constants that it reads. */
  readonly sources: ReadonlySet<Value>;
  /** For an elementwise op, why it is not inlined. */
  readonly kept?: MaterializeReason;
  readonly width?: Width;
}

export interface Inlining {
  readonly nodes: readonly Node[];
  readonly inlined: ReadonlyMap<Value, ElementLowering>;
}

// Bounds the depth to which lowering recurses, and the size of the code for one node.
const MAX_NODE_WEIGHT = 32;
// Where a kernel more is a launch more, a node may be as large as a rotary embedding with all of its views.
const MAX_NODE_WEIGHT_TO_SAVE_A_LAUNCH = 48;
// Each reshape that moves data between axes can multiply the size of the index arithmetic before it.
const MAX_NESTED_RESHAPES = 5;
// Each sum that is written out multiplies the code of what is inlined into it.
const MAX_NESTED_UNROLLED = 1;
// Up to this many ops, a scalar or a function of positions alone is cheaper to repeat than to store.
const MAX_TRIVIAL_WEIGHT = 8;

/** Whether `value` is in memory before the first kernel runs. The host converts numbers. */
export function isGiven(value: Value): boolean {
  const { producer } = value;
  if (!producer || producer.inputs[0]?.type.dtype === NUMBER_DTYPE) return true;
  return (literalOf(value)?.data.length ?? 1) !== 1;
}

/** The axes that a node's result is computed over. */
export const shapeOf = ({ op, lowering }: Node): Shape =>
  "shape" in lowering ? lowering.shape : op.results[0].type.shape;

/** The axes that a node reduces. */
export const reducedShapeOf = ({ lowering }: Node): Shape => ("over" in lowering ? lowering.over : []);

export function lower(op: Operation): Lowering {
  const rule = primitiveOf(op.kind).lower ?? fail("unsupported", `${op.kind} cannot be compiled.`, op.location);
  return rule({ inputs: op.inputs.map((input) => input.type), output: op.results[0].type, attributes: op.attributes });
}

function withSeveralReaders(operations: readonly Operation[]): Set<Value> {
  const read = new Set<Value>();
  const shared = new Set<Value>();
  for (const { inputs } of operations) {
    for (const input of inputs) if (read.has(input)) shared.add(input);
    for (const input of inputs) read.add(input);
  }
  return shared;
}

function lowerFor(
  op: Operation,
  { costlyLaunches, unrollsShortAxes }: TargetLimits,
  shared: ReadonlySet<Value>,
): Lowering {
  const lowering = lower(op);
  const unrolled = unrollsShortAxes && writtenOut(op, lowering, shared);
  if (unrolled) return unrolled;
  return (costlyLaunches && lowering.kind === "writes" && lowering.asElements) || lowering;
}

/** Whether `op` is repeated in each reader. Activations that are decoded to floats are as well stored, like any others. */
const isView = (op: Operation): boolean =>
  op.kind === "dequantize"
    ? decodesStored(op) || !isFloat(op.results[0].type.dtype)
    : Boolean(op.traits.view) || widensHalves(op);

/** The values whose elements would be worked out more than once if they were inlined. */
function readRepeatedly(
  lowerings: ReadonlyMap<Operation, Lowering>,
  results: ReadonlySet<Value>,
  limits: TargetLimits,
): Set<Value> {
  const once = new Set<Value>();
  const repeatedly = new Set<Value>();
  const operations = [...lowerings.keys()];
  const lowered = [...lowerings.values()];
  for (let position = operations.length - 1; position >= 0; position--) {
    const { inputs, results: own } = operations[position];
    const lowering = lowered[position];
    const passesOn = isView(operations[position]) && !results.has(own[0]);
    const all = lowering.kind === "contraction" || lowering.kind === "check" || (passesOn && repeatedly.has(own[0]));
    for (let i = 0; i < inputs.length; i++) {
      const repeats = "repeats" in lowering && lowering.repeats?.includes(i);
      const isShared = repeats && limits.unrollsShortAxes && repeatsAlongShortAxis(operations[position], inputs[i]);
      if (all || once.has(inputs[i]) || (repeats && !isShared)) repeatedly.add(inputs[i]);
    }
    for (const input of inputs) once.add(input);
  }
  return repeatedly;
}

/** The operand that has most to gain from being inlined: the query of an attention, or the new elements of an update. */
const MAIN_OPERANDS: ByKind<number> = { attention: 0, scatter: 1, dynamic_update_slice: 1 };

/** How many buffers each value may bring into its readers, which share what the target allows among their operands. */
function bufferAllowance(lowerings: ReadonlyMap<Operation, Lowering>, limits: TargetLimits): Map<Value, number> {
  const allowance = new Map<Value, number>();
  for (const [{ kind, inputs }, lowering] of lowerings) {
    // The pieces of a concatenation may be kernels of their own, and a literal needs no buffer.
    const inPieces = kind === "concatenate" && lowering.kind === "writes";
    const sharing = inPieces ? 1 : inputs.filter((input) => literalOf(input)?.data.length !== 1).length;
    const evenShare = Math.floor((limits.buffers - 1) / Math.max(sharing, 1));
    const main = limits.costlyLaunches ? MAIN_OPERANDS[kind] : undefined;
    for (const [i, input] of inputs.entries()) {
      const share = Math.max(main === undefined ? evenShare : i === main ? limits.buffers - sharing : 1, 1);
      allowance.set(input, Math.min(allowance.get(input) ?? share, share));
    }
  }
  return allowance;
}

/** The value that `op` starts from and then updates, if it is such an op. */
export const baseOf = (op: Operation, lowering: Lowering): Value | undefined =>
  lowering.kind === "writes" ? op.inputs[lowering.base ?? -1] : undefined;

/**
 * Gives a test of whether `op` reads one of `sources` that a later op updates before the result of `op` is last used. Inlined,
 * that read would come too late for the update to be made in place.
 */
function readsBeforeUpdate(
  lowerings: ReadonlyMap<Operation, Lowering>,
): (op: Operation, sources: ReadonlySet<Value>) => boolean {
  if (![...lowerings.values()].some((lowering) => lowering.kind === "writes" && lowering.base !== undefined))
    return () => false;
  const positions = new Map<Operation, number>();
  const lastRead = new Map<Value, number>();
  const updated = new Map<Value, number>();
  for (const [op, lowering] of lowerings) {
    const position = positions.size;
    positions.set(op, position);
    const base = baseOf(op, lowering);
    if (base) updated.set(base, position);
    for (const input of op.inputs) if (input !== base) lastRead.set(input, position);
  }
  return (op, sources) =>
    [...sources].some((source) => {
      const update = updated.get(source) ?? -1;
      return update > (positions.get(op) as number) && update <= (lastRead.get(op.results[0]) ?? -1);
    });
}

/** Whether `op` is a reshape that does more than add or drop axes of size 1. */
function regroups({ kind, inputs, results }: Operation): boolean {
  const axes = ({ type }: Value): Shape => type.shape.filter((size) => size !== 1);
  return kind === "reshape" && !sameShape(axes(inputs[0]), axes(results[0]));
}

/** An op with the inlined ops that feed it. */
interface Tree extends Pick<Node, "weight" | "sources"> {
  /** The most reshapes that regroup on one path through it. */
  readonly reshapes: number;
  /** The most reductions and products on one path through it. Those that are inlined are written out. */
  readonly unrolled: number;
}

/** `inlined` has the tree of each value that is inlined. */
function treeOf(op: Operation, inlined: ReadonlyMap<Value, Tree>): Tree {
  const { inputs } = op;
  const only = inputs.length === 1 && inlined.get(inputs[0]);
  const sums = op.traits.reducer || op.traits.product ? 1 : 0;
  if (only) {
    const { weight, sources, reshapes, unrolled } = only;
    return { weight: weight + 1, sources, reshapes: reshapes + +regroups(op), unrolled: unrolled + sums };
  }
  let weight = inputs.length > 0 ? 1 : 0;
  let reshapes = 0;
  let unrolled = 0;
  const sources = new Set<Value>();
  for (const input of new Set(inputs)) {
    const tree = inlined.get(input);
    if (!tree) {
      sources.add(input);
      continue;
    }
    weight += tree.weight;
    reshapes = Math.max(reshapes, tree.reshapes);
    unrolled = Math.max(unrolled, tree.unrolled);
    for (const source of tree.sources) sources.add(source);
  }
  return { weight, sources, reshapes: reshapes + +regroups(op), unrolled: unrolled + sums };
}

export function chooseNodes(graph: Pick<Graph, "operations" | "results">, limits: TargetLimits): Inlining {
  const computed = graph.operations.filter((op) => !isGiven(op.results[0]));
  const shared = withSeveralReaders(computed);
  const lowerings = new Map(computed.map((op) => [op, lowerFor(op, limits, shared)]));
  const results = new Set(graph.results);
  const stencils = limits.unrollsShortAxes ? findStencils(computed, results) : NO_STENCILS;
  for (const op of stencils.convolutions) lowerings.set(op, asStencil(op, lower(op) as ContractionLowering));
  const repeated = readRepeatedly(lowerings, results, limits);
  const allowance = bufferAllowance(lowerings, limits);
  const isUrgent = readsBeforeUpdate(lowerings);
  const widths = limits.wideIsScalar ? widthsOf(lowerings) : NO_WIDTHS;
  const readInShortRuns = new Set<Value>();
  for (const [{ inputs }, lowering] of limits.storesShortRuns ? lowerings : []) {
    if (lowering.kind !== "contraction" || !lowering.shortRuns) continue;
    const [input] = inputs;
    if (isFloat(input.type.dtype)) readInShortRuns.add(input);
    else if (input.producer?.kind === "dequantize") readInShortRuns.add(input.producer.inputs[0]);
  }
  // The weights of a depthwise convolution are few, and each is read for every pixel.
  const decodedOnce = new Set<Value>();
  for (const [{ inputs }, lowering] of lowerings) {
    if (lowering.kind === "contraction" && lowering.depthwise && dequantizeBehind(inputs[1]))
      decodedOnce.add(inputs[1]);
  }
  const mostWeight = limits.costlyLaunches ? MAX_NODE_WEIGHT_TO_SAVE_A_LAUNCH : MAX_NODE_WEIGHT;
  const nodes: Node[] = [];
  const inlined = new Map<Value, ElementLowering>();
  const trees = new Map<Value, Tree>();

  for (const [op, lowering] of lowerings) {
    const [result] = op.results;
    const tree = treeOf(op, trees);
    const element = lowering.kind === "element" ? lowering : undefined;
    const trivial = tree.weight <= MAX_TRIVIAL_WEIGHT && (tree.sources.size === 0 || sizeOf(result.type) === 1);
    const isSpread = () => limits.unrollsShortAxes && isCheapSpread(op, tree.weight, tree.sources);
    const isFree =
      (isView(op) && !decodedOnce.has(result) && !stencils.features.has(result)) || stencils.convolutions.has(op);
    const cheap = isFree || trivial || !repeated.has(result) || isSpread();
    const whyMaterialized = (): MaterializeReason | undefined => {
      if (results.has(result)) return "result";
      if (!cheap) return "repeated";
      if (readInShortRuns.has(result) && op.kind !== "reshape" && tree.sources.size > 0) return "windows";
      if (widths.borders.has(result)) return "width";
      if (tree.weight >= mostWeight || tree.unrolled > MAX_NESTED_UNROLLED) return "code";
      if (tree.reshapes > MAX_NESTED_RESHAPES) return "reshapes";
      if (tree.sources.size > (allowance.get(result) ?? 1)) return "buffers";
      return isUrgent(op, tree.sources) ? "overwritten" : undefined;
    };
    const kept = element && whyMaterialized();
    const inline = element && !kept;
    if (inline) {
      inlined.set(result, element);
      trees.set(result, tree);
    } else {
      const { weight, sources } = tree;
      nodes.push({ op, lowering, order: nodes.length, kept, weight, sources, width: widths.ofOp.get(op) });
    }
  }
  return { nodes, inlined };
}
