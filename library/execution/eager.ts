import { hasBinaryen } from "../../compiler/codegen-wasm/binaryen/toolkit.ts";
import { inheritedOptions } from "../../compiler/inherited-options.ts";
import { inferTypes } from "../../compiler/ir/builder.ts";
import { Conditions } from "../../compiler/ir/conditions.ts";
import { bindsSizes } from "../../compiler/ir/data-sizes.ts";
import { productOf, SymbolicDim } from "../../compiler/ir/dim.ts";
import { NO_ATTRIBUTES, NO_REGIONS, type Operation, type OperationOptions, typesOf } from "../../compiler/ir/graph.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { callSite, fail } from "../../compiler/ir/location.ts";
import type { InheritedOptions } from "../../compiler/ir/marks.ts";
import { hasLoop } from "../../compiler/ir/operations.ts";
import { formatAttributes } from "../../compiler/ir/text/printer.ts";
import type { OpTraits } from "../../compiler/ir/traits.ts";
import { formatType, isStatic, type Shape, sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { newBuilder, primitiveOf } from "../../compiler/ops/index.ts";
import { evaluate } from "../../compiler/ops/interpreter.ts";
import type { StaticType } from "../../compiler/ops/primitive.ts";
import { hasWatchedOps } from "../../compiler/passes/find-nan/index.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import { dataOf, storageOf, Tensor, tensorOf } from "../core/tensor.ts";
import { runCall } from "./eager-calls.ts";
import { liftScalars, regionsKey } from "./eager-control.ts";
import { type Executable, makeExecutable } from "./executable.ts";
import { LruCache } from "./lru-cache.ts";
import { LongSizeNames } from "./named-sizes.ts";

// An op with this much work is compiled. The interpreter would take about 0.2 ms, and compiling takes some tens of
// times that.
export const KERNEL_THRESHOLD = 2 ** 15;

// Nothing is symbolic outside a trace, so nothing is ever assumed.
const NO_CONDITIONS = new Conditions();

type OpCall = Pick<Operation, "kind" | "attributes" | "regions" | "location"> & { readonly traits: OpTraits };

/** The ops that are as fast with named sizes, besides the elementwise ops, layout ops and reductions. */
const OTHERS_WITH_NAMED_SIZES: ReadonlySet<OpKind> = new Set<OpKind>([
  "iota",
  "reverse",
  "pad",
  "concatenate",
  "gather",
  "scatter",
  "argmin",
  "argmax",
  "sort",
  "cumsum",
  "cumprod",
  "cummin",
  "cummax",
]);

const kernels = new LruCache<Executable>(512, (kernel) => kernel.release());

/** About how many elements an op reads or multiplies. */
function workOf(
  { kind, traits, attributes, regions }: OpCall,
  inputs: readonly TensorType[],
  outputs: readonly TensorType[],
): number {
  let work = 0;
  for (const type of outputs) work = Math.max(work, sizeOf(type) as number);
  if (traits.selects) return work;
  // The work depends on data, so assume that it is worth compiling.
  if (regions.some(bindsSizes)) return Infinity;
  if (kind === "cond") {
    for (const op of regions.flatMap((branch) => branch.operations)) {
      work = Math.max(work, workOf(op, typesOf(op.inputs), typesOf(op.results)));
    }
  }
  if (kind === "attention") work *= inputs[1].shape[2] as number;
  if (traits.product) {
    const lowering = primitiveOf(kind).lower?.({ inputs, output: outputs[0], attributes });
    if (lowering?.kind === "contraction") work *= productOf(lowering.over) as number;
  }
  for (const type of inputs) work = Math.max(work, sizeOf(type) as number);
  return work;
}

/** Returns the cached kernel for an op. Any `types` beyond `operandCount` are extra parameters that only pass sizes. */
function kernelFor(
  { kind, attributes, regions, location }: OpCall,
  types: readonly TensorType[],
  options?: InheritedOptions,
  operandCount = types.length,
): Executable {
  // A check on the GPU fails after its caller has returned, so the kernel must record the source position. So must one
  // with inherited options, whose messages report it.
  const position = primitiveOf(kind).effect || options ? (location ?? callSite()).position : undefined;
  const signature = `${kind}${formatAttributes(attributes)}${types.map(formatType)}`;
  const settings = JSON.stringify([position, options, regions.map(hasWatchedOps)]);
  const key = signature + regionsKey(regions) + settings;
  return kernels.getOrCreate(key, () => {
    const builder = newBuilder(kind);
    const inputs = types.map((type) => builder.addParameter(type)).slice(0, operandCount);
    const results = builder.addOperation(kind, inputs, { attributes, regions, location: { position } });
    return makeExecutable(builder.finalize(results), options ?? {});
  });
}

/** Whether this op's kernel is as fast with named sizes as with constant ones. */
const suitsNamedSizes = ({ kind, traits }: OpCall): boolean =>
  Boolean(traits.elementwise || traits.layout || traits.reducer) || OTHERS_WITH_NAMED_SIZES.has(kind);

/** Runs `call` as a kernel with named sizes, which other lengths can then reuse. */
function runWithNamedSizes(call: OpCall, inputs: readonly Tensor[], output: TensorType): Tensor[] {
  const shape = call.attributes.shape as Shape | undefined;
  // A size that appears only in the result is passed in the shape of an extra, empty operand.
  const sizeOperands = shape
    ? [tensorOf({ dtype: "bool", shape: [...(output.shape as number[]), 0], data: new Uint8Array(0) })]
    : [];
  const operands = [...inputs, ...sizeOperands];
  const sizes = new LongSizeNames(operands.map(({ type }) => type));
  const attributes = shape ? { ...call.attributes, shape: sizes.inShape(shape) } : call.attributes;
  const types = operands.map(({ type }) => sizes.inType(type));
  return kernelFor({ ...call, attributes }, types, undefined, inputs.length)(operands);
}

/**
 * Executes each op immediately. A small op runs on the interpreter. These run as cached kernels instead: a large op, a
 * loop, an op on the GPU, and an op that has inherited options from `jit`.
 */
export const eager: Context<Tensor> = {
  apply(kind: OpKind, inputs: readonly Tensor[], options: OperationOptions): Tensor[] {
    const { attributes = NO_ATTRIBUTES, regions = NO_REGIONS, location } = options;
    // `findNaN` works on a whole graph, so what it watches is compiled in one piece.
    const isWatched = regions.some(hasWatchedOps);
    const traits = primitiveOf(kind);
    // Run a call op by op, since its operands do not show how much work it is. A composite is known to be only a few
    // kernels.
    if (traits.call && kind !== "composite" && !isWatched) return runCall(eager, regions[0], inputs, location);
    const call = { kind, traits, attributes, regions, location };
    const types = inputs.map((input) => input.type);
    const outputs = inferTypes(traits, types, attributes, { sizes: NO_CONDITIONS, regions });
    for (const { dtype, shape } of outputs) {
      if (!isStatic(shape) || attributes.size instanceof SymbolicDim) {
        fail("leaked-tracer", "A symbolic size was used after the trace that it belongs to had ended.");
      }
      checkTensorSize(dtype, shape);
    }
    const isCompilable = !traits.sharesData;
    const inherited = isCompilable && (location || regions.length > 0) ? inheritedOptions([call]) : undefined;
    // The interpreter knows none of the options of `jit`.
    const hasOptions = inherited !== undefined || isWatched;
    const isLarge = isCompilable && workOf(call, types, outputs) >= KERNEL_THRESHOLD;
    // On the GPU, scalars and sizes are not lifted: each extra operand would take one of a kernel's few bindings.
    if (inputs.some((input) => input.device === "webgpu")) return kernelFor(call, types, inherited)(inputs);
    // A large op or a loop is compiled only for speed, so it can do without Binaryen.
    if (hasOptions || ((isLarge || hasLoop(call)) && hasBinaryen())) {
      if (!hasOptions && suitsNamedSizes(call)) return runWithNamedSizes(call, inputs, outputs[0]);
      const lifted = liftScalars(call, inputs, tensorOf);
      const operandTypes = lifted.inputs.map((input) => input.type);
      return kernelFor(lifted.call, operandTypes, inherited)(lifted.inputs);
    }
    // The interpreter would copy a large result out of wasm memory just to reshape it.
    const reshaped = kind === "reshape" && storageOf(inputs[0]).handOver();
    if (reshaped) return [new Tensor(outputs[0], reshaped)];
    return evaluate(call, inputs.map(dataOf), outputs as StaticType[]).map(tensorOf);
  },
};
