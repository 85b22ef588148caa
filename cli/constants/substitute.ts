// `--weights` and `--const` for IR text. It is already traced, so its graph is copied with constants for parameters.

import { partOf } from "../../compiler/ir/elements.ts";
import { Graph, type Value } from "../../compiler/ir/graph.ts";
import { inputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { Emitter } from "../../compiler/ops/emitter.ts";
import { newBuilder } from "../../compiler/ops/index.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import { walkAndEmit } from "../../compiler/ops/walk.ts";
import { dataOf, type Tensor } from "../../library/core/tensor.ts";
import { flatten } from "../../library/core/trees.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { singleValue } from "../arrays/numbers.ts";
import { convertInput } from "../inputs/convert.ts";
import type { DeclaredType } from "../model/declaration.ts";
import type { ConstantBindings } from "./bindings.ts";
import { constantsIn, isFixed, resolveSizes, withoutConstants } from "./constant.ts";
import { declarationOf } from "./trace.ts";

function declare(graph: Graph, structure: Structure): DeclaredType {
  if (typeof structure === "number") return declarationOf(graph.parameters[structure].type);
  const place = { position: undefined, text: "a tree" };
  if (structure === null) return { ...place, kind: "constant", value: null };
  if (Array.isArray(structure))
    return { ...place, kind: "tuple", items: structure.map((item) => declare(graph, item)) };
  const fields = new Map(Object.entries(structure).map(([key, field]) => [key, declare(graph, field)]));
  return { ...place, kind: "object", fields, optional: new Set() };
}

function emitConstant(b: Emitter, tensor: TensorData): Value {
  if (tensor.dtype !== "complex64") return b.op("const", [], { ...tensor });
  return b.op(
    "complex",
    [0, 1].map((part) => emitConstant(b, partOf(tensor, part))),
  );
}

/** `graph` with the named sizes of `dims` fixed, and constants in place of the parameters that `bindings` fix. */
export function substituteConstants(
  graph: Graph,
  bindings: ConstantBindings,
  dims: ReadonlyMap<string, number>,
): Graph {
  if (bindings.paths.length === 0) return specialize(graph, dims);
  const values = new Map<number, unknown>();
  const mark = (structure: Structure, path: string): unknown => {
    const constant = bindings.fix(path, declare(graph, structure));
    if (constant) {
      const positions: number[] = [];
      const leaves: unknown[] = [];
      flatten(structure, positions);
      flatten(constant.value, leaves);
      for (const [i, position] of positions.entries()) values.set(position, leaves[i]);
      return constant;
    }
    if (typeof structure === "number" || structure === null) return structure;
    if (Array.isArray(structure)) return structure.map((item, i) => mark(item, `${path}.${i}`));
    return Object.fromEntries(
      Object.entries(structure).map(([key, field]) => [key, mark(field, path ? `${path}.${key}` : key)]),
    );
  };
  const signature = signatureOf(graph);
  const marked = signature.parameters.map(({ name, structure }) => ({ name, tree: mark(structure, name) }));
  const sized = specialize(graph, resolveSizes(constantsIn(marked), dims));

  const b = new Emitter(newBuilder(graph.name));
  for (const condition of sized.conditions) b.builder.sizes.assume(condition);
  const open = graph.parameters.map((_, i) => i).filter((i) => !values.has(i));
  const names = inputNames(signature);
  /** A number has no dtype until an op converts it. */
  type Operand = Value | { readonly number: number; readonly name: string };
  const inputs = sized.parameters.map(({ type, name }, i): Operand => {
    const value = values.get(i);
    if (value === undefined) return b.builder.addParameter(type, name);
    return typeof value === "number" ? { number: value, name: names[i] } : emitConstant(b, dataOf(value as Tensor));
  });
  const results = walkAndEmit(b, sized, inputs, (_, op, operands) => {
    const [first] = operands;
    if (!first || !("number" in first)) return b.clone(op, operands as Value[]);
    const { dtype } = op.results[0].type;
    const data = convertInput(first.name, singleValue(dtype === "bool" ? first.number !== 0 : first.number), dtype);
    return [emitConstant(b, { dtype, shape: [], data })];
  });
  const renumber = (leaf: unknown): unknown => (typeof leaf === "number" ? open.indexOf(leaf) : leaf);
  const parameters = marked
    .filter(({ tree }) => !isFixed(tree))
    .map(({ name, tree }) => ({ name, structure: withoutConstants(tree, renumber) as Structure }));
  const parts = b.builder.finalize(results as Value[], { ...signature, parameters });
  return new Graph({ ...parts, optimized: graph.optimized });
}
