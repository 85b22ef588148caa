import { isFloat, NUMBER_DTYPE } from "../../ir/dtype.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import type { ByKind } from "../../ir/kinds.ts";
import { fail } from "../../ir/location.ts";
import { type Shape, sameShape, sizeOf } from "../../ir/types.ts";
import { primitiveOf } from "../../ops/index.ts";
import type { ContractionLowering, ElementLowering, Lowering } from "../../ops/lowering.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { decodesStored, dequantizeBehind, isHalfWidening } from "../../ops/primitives/dequantize.ts";
import type { TargetLimits } from "../../target.ts";
import type { MaterializeReason } from "./blockers.ts";
import { isCheapToRecompute, repeatsAlongShortAxis, unrollShortAxis } from "./short-axes.ts";
import { asStencil, findStencils, NO_STENCILS, type Stencils } from "./stencils.ts";
import { NO_WIDTHS, type Width, type Widths, widthsOf } from "./widths.ts";

// The first step of fusion decides which ops to inline. An inlined op has no buffer: its expression is substituted
// wherever it is read. Every other op is a node, which is computed once.
//
//   %t = transpose %x        inlined: a view is only index arithmetic
//   %e = exp %t              a node: it has two readers
//   %s = reduce_sum %e       a node: reductions and products are never inlined
//   %y = div %e, %s          a node: it is a result
//
// `groups.ts` then decides which nodes share a kernel.

/** An op that is computed once, together with the inlined ops that feed it. */
export interface FusionNode {
  readonly op: Operation;
  readonly lowering: Lowering;
  /** Its position among the nodes, in program order. */
  readonly order: number;
  /** The number of ops in it, including the inlined ones. */
  readonly opCount: number;
  /** The nodes' results, parameters and constants that it reads. */
  readonly sources: ReadonlySet<Value>;
  /** For an elementwise op, why it is not inlined. */
  readonly materializeReason?: MaterializeReason;
  readonly width?: Width;
}

export interface Inlining {
  readonly nodes: readonly FusionNode[];
  readonly inlined: ReadonlyMap<Value, ElementLowering>;
}

// Bounds the depth to which lowering recurses, and the size of the code for one node.
const MAX_NODE_OPS = 32;
// Where launches are costly, the limit is large enough for a rotary embedding with all of its views.
const MAX_NODE_OPS_WITH_COSTLY_LAUNCHES = 48;
// Each reshape that moves data between axes can multiply the size of the index arithmetic before it.
const MAX_NESTED_RESHAPES = 5;
// Each unrolled sum multiplies the code of what is inlined into it.
const MAX_NESTED_UNROLLED = 1;
// Up to this many ops, a scalar or a function of indices alone, such as a causal mask, is cheaper to repeat than to
// store.
const MAX_TRIVIAL_OPS = 8;

/**
 * Whether `value` is in memory before the first kernel runs: a parameter, a constant of several elements, or a
 * JavaScript number that the host has converted.
 */
export function isAvailableOnEntry(value: Value): boolean {
  const { producer } = value;
  if (!producer || producer.inputs[0]?.type.dtype === NUMBER_DTYPE) return true;
  return (literalOf(value)?.data.length ?? 1) !== 1;
}

/** The axes that a node's result is computed over. */
export const shapeOf = ({ op, lowering }: FusionNode): Shape =>
  "shape" in lowering ? lowering.shape : op.results[0].type.shape;

/** The axes that a node reduces. */
export const reducedShapeOf = ({ lowering }: FusionNode): Shape => ("over" in lowering ? lowering.over : []);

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
  const unrolled = unrollsShortAxes && unrollShortAxis(op, lowering, shared);
  if (unrolled) return unrolled;
  return (costlyLaunches && lowering.kind === "writes" && lowering.asElements) || lowering;
}

/** Whether `op` is free to repeat in each reader. Decoding a weight counts, but dequantizing activations to floats does not. */
const isView = (op: Operation): boolean =>
  op.kind === "dequantize"
    ? decodesStored(op) || !isFloat(op.results[0].type.dtype)
    : Boolean(op.traits.view) || isHalfWidening(op);

/** Returns the values whose elements would be computed more than once if they were inlined. */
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
    const forwardsReads = isView(operations[position]) && !results.has(own[0]);
    const all =
      lowering.kind === "contraction" || lowering.kind === "check" || (forwardsReads && repeatedly.has(own[0]));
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

/** Returns how many buffers each value may read if it is inlined. A reader divides the target's limit among its operands. */
function bufferAllowance(lowerings: ReadonlyMap<Operation, Lowering>, limits: TargetLimits): Map<Value, number> {
  const allowance = new Map<Value, number>();
  for (const [{ kind, inputs }, lowering] of lowerings) {
    // The pieces of a concatenation may be kernels of their own, and a literal needs no buffer.
    const inPieces = kind === "concatenate" && lowering.kind === "writes";
    const sharing = inPieces ? 1 : inputs.filter((input) => literalOf(input)?.data.length !== 1).length;
    const evenShare = Math.floor((limits.buffers - 1) / Math.max(sharing, 1));
    const main = limits.costlyLaunches ? MAIN_OPERANDS[kind] : undefined;
    for (const [i, input] of inputs.entries()) {
      const unevenShare = i === main ? limits.buffers - sharing : 1;
      const share = Math.max(main === undefined ? evenShare : unevenShare, 1);
      allowance.set(input, Math.min(allowance.get(input) ?? share, share));
    }
  }
  return allowance;
}

/** If `op` updates part of a tensor, as a scatter does, returns that tensor. */
export const baseOf = (op: Operation, lowering: Lowering): Value | undefined =>
  lowering.kind === "writes" ? op.inputs[lowering.base ?? -1] : undefined;

/**
 * Returns a test for this case: `op` reads `x`, a later op updates `x`, and the result of `op` is used after that.
 * Inlining `op` would move the read of `x` below the update, which could then not be done in place.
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
interface InlinedTree extends Pick<FusionNode, "opCount" | "sources"> {
  /** The largest number of regrouping reshapes on one path through the tree. */
  readonly reshapes: number;
  /** The largest number of reductions and products on one path. Any that were inlined have been unrolled. */
  readonly unrolled: number;
}

/** `inlined` has the tree of each value that is inlined. */
function treeOf(op: Operation, inlined: ReadonlyMap<Value, InlinedTree>): InlinedTree {
  const { inputs } = op;
  const only = inputs.length === 1 && inlined.get(inputs[0]);
  const sums = op.traits.reducer || op.traits.product ? 1 : 0;
  if (only) {
    const { opCount, sources, reshapes, unrolled } = only;
    return { opCount: opCount + 1, sources, reshapes: reshapes + +regroups(op), unrolled: unrolled + sums };
  }
  let opCount = inputs.length > 0 ? 1 : 0;
  let reshapes = 0;
  let unrolled = 0;
  const sources = new Set<Value>();
  for (const input of new Set(inputs)) {
    const tree = inlined.get(input);
    if (!tree) {
      sources.add(input);
      continue;
    }
    opCount += tree.opCount;
    reshapes = Math.max(reshapes, tree.reshapes);
    unrolled = Math.max(unrolled, tree.unrolled);
    for (const source of tree.sources) sources.add(source);
  }
  return { opCount, sources, reshapes: reshapes + +regroups(op), unrolled: unrolled + sums };
}

/** Returns the inputs of convolutions that read them a few channels at a time, which is slow unless they are stored. */
function readInShortRuns(lowerings: ReadonlyMap<Operation, Lowering>): Set<Value> {
  const values = new Set<Value>();
  for (const [{ inputs }, lowering] of lowerings) {
    if (lowering.kind !== "contraction" || !lowering.shortRuns) continue;
    const [input] = inputs;
    if (isFloat(input.type.dtype)) values.add(input);
    else if (input.producer?.kind === "dequantize") values.add(input.producer.inputs[0]);
  }
  return values;
}

/** Returns the encoded weights of depthwise convolutions. They are small and read for every pixel, so they are decoded once. */
function encodedDepthwiseWeights(lowerings: ReadonlyMap<Operation, Lowering>): Set<Value> {
  const weights = new Set<Value>();
  for (const [{ inputs }, lowering] of lowerings) {
    if (lowering.kind === "contraction" && lowering.depthwise && dequantizeBehind(inputs[1])) weights.add(inputs[1]);
  }
  return weights;
}

/** Analyses the graph, and returns a function that says why an elementwise op must not be inlined, if there is a reason. */
function inliningPolicy(
  lowerings: ReadonlyMap<Operation, Lowering>,
  results: ReadonlySet<Value>,
  stencils: Stencils,
  widths: Widths,
  limits: TargetLimits,
): (op: Operation, tree: InlinedTree) => MaterializeReason | undefined {
  const repeated = readRepeatedly(lowerings, results, limits);
  const allowance = bufferAllowance(lowerings, limits);
  const wouldBlockUpdate = readsBeforeUpdate(lowerings);
  const shortRuns = limits.materializesShortRuns ? readInShortRuns(lowerings) : new Set<Value>();
  const decodedOnce = encodedDepthwiseWeights(lowerings);
  const maxOps = limits.costlyLaunches ? MAX_NODE_OPS_WITH_COSTLY_LAUNCHES : MAX_NODE_OPS;

  function isCheapToRepeat(op: Operation, { opCount, sources }: InlinedTree): boolean {
    const [result] = op.results;
    if (stencils.convolutions.has(op)) return true;
    if (isView(op) && !decodedOnce.has(result) && !stencils.features.has(result)) return true;
    if (opCount <= MAX_TRIVIAL_OPS && (sources.size === 0 || sizeOf(result.type) === 1)) return true;
    return Boolean(limits.unrollsShortAxes) && isCheapToRecompute(op, opCount, sources);
  }

  return (op, tree) => {
    const [result] = op.results;
    if (results.has(result)) return "result";
    if (repeated.has(result) && !isCheapToRepeat(op, tree)) return "repeated";
    if (shortRuns.has(result) && op.kind !== "reshape" && tree.sources.size > 0) return "windows";
    if (widths.borders.has(result)) return "width";
    if (tree.opCount >= maxOps || tree.unrolled > MAX_NESTED_UNROLLED) return "code";
    if (tree.reshapes > MAX_NESTED_RESHAPES) return "reshapes";
    if (tree.sources.size > (allowance.get(result) ?? 1)) return "buffers";
    return wouldBlockUpdate(op, tree.sources) ? "overwritten" : undefined;
  };
}

/** Divides the ops of `graph` into those that are inlined and those that are nodes. */
export function chooseNodes(graph: Pick<Graph, "operations" | "results">, limits: TargetLimits): Inlining {
  const computed = graph.operations.filter((op) => !isAvailableOnEntry(op.results[0]));
  const shared = withSeveralReaders(computed);
  const lowerings = new Map(computed.map((op) => [op, lowerFor(op, limits, shared)]));
  const results = new Set(graph.results);
  const stencils = limits.unrollsShortAxes ? findStencils(computed, results) : NO_STENCILS;
  for (const op of stencils.convolutions) lowerings.set(op, asStencil(op, lower(op) as ContractionLowering));
  const widths = limits.wideOpsLoseVectors ? widthsOf(lowerings) : NO_WIDTHS;
  const whyMaterialize = inliningPolicy(lowerings, results, stencils, widths, limits);

  const nodes: FusionNode[] = [];
  const inlined = new Map<Value, ElementLowering>();
  const trees = new Map<Value, InlinedTree>();
  for (const [op, lowering] of lowerings) {
    const tree = treeOf(op, trees);
    const materializeReason = lowering.kind === "element" ? whyMaterialize(op, tree) : undefined;
    if (lowering.kind === "element" && !materializeReason) {
      inlined.set(op.results[0], lowering);
      trees.set(op.results[0], tree);
    } else {
      const { opCount, sources } = tree;
      nodes.push({
        op,
        lowering,
        order: nodes.length,
        materializeReason,
        opCount,
        sources,
        width: widths.ofOp.get(op),
      });
    }
  }
  return { nodes, inlined };
}
