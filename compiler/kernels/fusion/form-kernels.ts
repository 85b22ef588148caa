import { FLAG_BITS } from "../../../runtime/checks.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { type Buffer, type Expr, loadsOf, scalarTypeOf } from "../../loops/expr.ts";
import { atomIndex, flatten, type Index, loopsOver, newVariable, type Variable, ZERO } from "../../loops/index-math.ts";
import { asLoop, tripIndex } from "../../loops/loops.ts";
import type { Store } from "../../loops/routine.ts";
import type {
  AttentionLowering,
  CheckLowering,
  RunningTotalLoop,
  WriteLoop,
  WritesLowering,
} from "../../ops/lowering.ts";
import { fitsInt16 } from "../../ops/primitives/dequantize.ts";
import type { Kernel, ProductKernel } from "../kernel.ts";
import { LogWriter, loadHeader, storeHeader } from "../routines/log.ts";
import { runRoutine } from "../routines/runs.ts";
import { findLoopSplit, replaceVariable } from "./alignment.ts";
import { type Fusion, type FusionGroup, flatIndexOf, resultOf } from "./groups.ts";
import type { Inlining } from "./nodes.ts";
import { quantizedFactorOf } from "./quantized-factor.ts";
import { ElementReader } from "./reader.ts";

// The last step of fusion: builds the kernels of each group, by running the lowering rules of its ops.

export interface KernelContext {
  readonly fusion: Fusion;
  readonly inlined: Inlining["inlined"];
  readonly status: Buffer;
  /** The checks, assertions and prints so far. `formKernels` appends to it. */
  readonly checks: Operation[];
  bufferOf(value: Value): Buffer;
  /** Returns the position of `op` in the graph. */
  orderOf(op: Operation): number;
}

/**
 * Returns a builder and a reader for a new kernel. The reader takes a value from `computed` if it is there, and loads
 * it otherwise. `opsWith` lists the kernel's ops: those given, and those that the reader has inlined.
 */
function startKernel(context: KernelContext, outer: Kernel["outer"], computed: ReadonlyMap<Value, Expr> = new Map()) {
  const k = new ExprBuilder(outer);
  const reader = new ElementReader(
    k,
    context.inlined,
    (value, flat) => computed.get(value) ?? k.load(context.bufferOf(value), flat),
  );
  const opsWith = (own: readonly Operation[]): Operation[] =>
    [...new Set([...reader.visited, ...own])]
      .filter((op) => !op.traits.literal)
      .sort((a, b) => context.orderOf(a) - context.orderOf(b));
  return { k, reader, opsWith };
}

function fusedKernel(context: KernelContext, { outer, inner, members }: FusionGroup): Kernel {
  const computed = new Map<Value, Expr>();
  const { k, reader, opsWith } = startKernel(context, outer, computed);
  let product: Pick<ProductKernel, "factors" | "factorsFitInt16" | "quantizedFactor" | "result"> | undefined;
  for (const member of members) {
    const { op, lowering } = member.node;
    const point = reader.point(op, member.index, member.inner);
    const value = resultOf(member);
    if (lowering.kind === "contraction") {
      product = {
        factors: lowering.factors(point),
        factorsFitInt16: op.inputs.every(fitsInt16),
        quantizedFactor: quantizedFactorOf(context, op, member.index),
        result: k.given("product", scalarTypeOf(value.type.dtype), outer),
      };
      computed.set(value, k.wrap(product.result, value.type.dtype));
    } else if (lowering.kind === "element" || lowering.kind === "reduce") {
      computed.set(value, lowering.at(k, point));
    }
  }
  const stores = members
    .filter((member) => context.fusion.escapes(member, members))
    .map(
      (member): Store => ({
        buffer: context.bufferOf(resultOf(member)),
        index: flatIndexOf(member),
        value: computed.get(resultOf(member)) as Expr,
        inner: member.spansInnerLoops,
      }),
    );
  const nest = { ops: opsWith(members.map(({ node }) => node.op)), builder: k, outer, inner, stores };
  if (product) return { kind: "product", ...nest, ...product };
  const reduces = members.some(({ node }) => node.lowering.kind === "reduce");
  return { kind: reduces ? "reduction" : "map", ...nest };
}

function attentionKernel(context: KernelContext, op: Operation, lowering: AttentionLowering): Kernel {
  const outer = lowering.shape.map(newVariable);
  const inner = lowering.over.map(newVariable);
  const [batch, keyHead, member, query, column] = outer;
  const [key, depth] = inner;
  const { k, reader, opsWith } = startKernel(context, outer);
  const row = [batch, keyHead, member, query];
  const unknowns = {
    product: k.given("product", "f32", [...row, key]),
    power: k.given("power", "f32", [...row, key]),
    total: k.given("total", "f32", row),
    sum: k.given("sum", "f32", outer),
  };
  const positionOf = (variable: Variable): Index => (variable.extent === 1 ? ZERO : atomIndex(variable));
  const index = outer.map(positionOf);
  const formulas = lowering.at(k, reader.point(op, index, inner.map(positionOf)), unknowns);
  const buffer = context.bufferOf(op.results[0]);
  const stores = [{ buffer, index: flatten(index, lowering.shape), value: formulas.result }];
  const axes = { batch, keyHead, member, query, column, key, depth };
  return { kind: "attention", ops: opsWith([op]), builder: k, outer, inner, stores, axes, formulas, unknowns };
}

/** Returns the kernel of one `write` of `op`. A loop is split in two where that removes a division from an index. */
function writeKernel(context: KernelContext, op: Operation, write: WriteLoop, loops = loopsOver(write.shape)): Kernel {
  const { variables, index } = loops;
  const [result] = op.results;
  const { k, reader, opsWith } = startKernel(context, variables);
  const buffer = context.bufferOf(result);
  const stores = [write.at(k, reader.point(op, index))].flat().map(({ target, value, condition }) => ({
    buffer,
    index: flatten(target, result.type.shape),
    value,
    condition,
    combine: write.combine,
  }));
  const split = findLoopSplit(stores.flatMap(({ value }) => loadsOf(value).map((load) => load.index)));
  if (split) {
    const { variable, parts } = split;
    return writeKernel(context, op, write, {
      variables: variables.flatMap((each) => (each === variable ? parts : each)),
      index: index.map((position) => replaceVariable(position, variable, tripIndex(parts.map(asLoop)))),
    });
  }
  const kind = write.collides ? "scatter" : "map";
  return { kind, ops: opsWith([op]), builder: k, outer: variables, inner: [], stores };
}

function writeKernels(context: KernelContext, op: Operation, { base, writes }: WritesLowering): Kernel[] {
  const { shape } = op.results[0].type;
  const copies: WriteLoop[] =
    base === undefined ? [] : [{ shape, at: (_, { index, read }) => ({ target: index, value: read(base, index) }) }];
  return [...copies, ...writes]
    .filter((write) => !write.shape.includes(0))
    .map((write) => writeKernel(context, op, write));
}

function runsKernel(context: KernelContext, op: Operation, runs: RunningTotalLoop): Kernel {
  const { k, reader, opsWith } = startKernel(context, []);
  const code = runRoutine(k, reader, op, runs, context.bufferOf(op.results[0]));
  return { kind: "routine", ...code, ops: opsWith([op]), builder: k, outer: [], inner: [], stores: [] };
}

/** Returns the status word after the check at `site` has found `flags`. The first failure is never overwritten. */
export function nextStatus(k: ExprBuilder, earlier: Expr, flags: Expr, site: number): Expr {
  const fails = k.and(k.compare("eq", earlier, 0), k.compare("ne", flags, 0));
  return k.select(fails, k.or(flags, site << FLAG_BITS), earlier);
}

function checkKernel(context: KernelContext, op: Operation, lowering: CheckLowering): Kernel {
  const { variables, index } = loopsOver(lowering.over);
  const { k, reader, opsWith } = startKernel(context, []);
  const flags = k.reduce("or", lowering.flags(k, reader.point(op, [], index)));
  const value = nextStatus(k, k.load(context.status, ZERO), flags, context.checks.push(op) - 1);
  return {
    kind: "reduction",
    ops: opsWith([op]),
    builder: k,
    outer: [],
    inner: variables,
    stores: [{ buffer: context.status, index: ZERO, value }],
  };
}

/** Returns a routine that writes to the log for `op`, which must be the last of `context.checks`. */
function logKernel(context: KernelContext, op: Operation, write: (log: LogWriter, header: Expr[]) => Expr[]): Kernel {
  const { k, reader, opsWith } = startKernel(context, []);
  const log = new LogWriter(k, context.status, op, context.checks.length - 1, reader.point(op, []).read);
  const header = loadHeader(k, context.status);
  for (const value of header) log.statements.push({ kind: "let", value });
  const stores = storeHeader(context.status, write(log, header));
  return { kind: "routine", ops: opsWith([op]), builder: k, outer: [], inner: [], statements: log.statements, stores };
}

function effectKernels(context: KernelContext, op: Operation, lowering: CheckLowering): Kernel[] {
  if (op.kind === "print") {
    context.checks.push(op);
    return [logKernel(context, op, (log, header) => log.print(header))];
  }
  // A kernel for each value, since a GPU kernel binds few buffers.
  return [
    checkKernel(context, op, lowering),
    ...op.inputs.slice(1).map((_, i) => logKernel(context, op, (log, header) => log.failure(header, i + 1))),
  ];
}

/** Returns the kernels that compute `group`. Most groups are one kernel. */
export function formKernels(context: KernelContext, group: FusionGroup): Kernel[] {
  const { op, lowering } = group.members[0].node;
  if (lowering.kind === "writes" && lowering.runs) return [runsKernel(context, op, lowering.runs)];
  if (lowering.kind === "writes") return writeKernels(context, op, lowering);
  if (lowering.kind === "check") return effectKernels(context, op, lowering);
  if (lowering.kind === "attention") return [attentionKernel(context, op, lowering)];
  const kernel = fusedKernel(context, group);
  return kernel.stores.length > 0 ? [kernel] : [];
}
