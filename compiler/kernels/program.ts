import { Graph, type Operation, type Value } from "../ir/graph.ts";
import { sizeOf } from "../ir/types.ts";
import { type Buffer, newBuffer } from "../loops/expr.ts";
import { literalOf } from "../ops/constants.ts";
import { hasEffect } from "../ops/index.ts";
import { planBuffers } from "./buffer-plan.ts";
import { formKernels, type KernelContext } from "./form-kernels.ts";
import { Fusion } from "./fusion.ts";
import type { Home, Program, TargetLimits } from "./kernel.ts";
import { inputsOf, manifestOf } from "./manifest.ts";
import { chooseNodes, isGiven } from "./nodes.ts";

/** `graph` with a copy for each result that no kernel would write, so that every result has a buffer of its own. */
function withOwnResults(graph: Graph): Graph {
  const operations = [...graph.operations];
  const taken = new Set<Value>();
  const results = graph.results.map((value) => {
    const own = !isGiven(value) && !hasEffect(value.producer as Operation) && !taken.has(value);
    taken.add(value);
    if (own) return value;
    const copy: Value[] = [];
    const producer = {
      kind: "reshape",
      inputs: [value],
      attributes: { shape: value.type.shape },
      regions: [],
      results: copy,
    };
    operations.push(producer);
    copy.push({ type: value.type, producer });
    return copy[0];
  });
  return new Graph({ ...graph, operations, results });
}

/** Fuses a graph of primitives into kernels, and plans its memory. */
export function buildProgram(source: Graph, limits: TargetLimits): Program {
  const inputs = inputsOf(source);
  const graph = withOwnResults(source);
  const status = newBuffer("int32", 1);
  const homes = new Map<Buffer, Home>([[status, { kind: "status" }]]);
  const buffers = new Map<Value, Buffer>();
  const bufferOf = (value: Value): Buffer => {
    const buffer = buffers.get(value) ?? newBuffer(value.type.dtype, sizeOf(value.type));
    buffers.set(value, buffer);
    const literal = isGiven(value) && literalOf(value);
    if (literal) homes.set(buffer, { kind: "constant", data: literal.data });
    return buffer;
  };
  for (const [index, { value }] of inputs.entries()) if (value) homes.set(bufferOf(value), { kind: "input", index });
  for (const [index, value] of graph.results.entries()) homes.set(bufferOf(value), { kind: "output", index });

  const inlining = chooseNodes(graph, limits);
  const order = new Map(graph.operations.map((op, position) => [op, position]));
  const context: KernelContext = {
    fusion: new Fusion(graph, inlining, limits),
    inlined: inlining.inlined,
    status,
    checks: [],
    bufferOf,
    orderOf: (op) => order.get(op) as number,
  };
  const kernels = [...context.fusion.groups].flatMap((group) => formKernels(context, group));
  return { manifest: manifestOf(source, context.checks), ...planBuffers(kernels, homes, limits) };
}
