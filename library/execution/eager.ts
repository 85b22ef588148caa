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
import { dataOf, type Tensor, tensorOf } from "../core/tensor.ts";
import { BoundedCache } from "./bounded-cache.ts";
import { runCall } from "./eager-calls.ts";
import { liftScalars, regionsKey } from "./eager-control.ts";
import { type Executable, makeExecutable } from "./executable.ts";
import { NamedSizes } from "./named-sizes.ts";

// The reference evaluator takes about 0.2 ms for this many elements. Compiling a kernel takes some tens of such calls.
export const KERNEL_THRESHOLD = 2 ** 15;

// Nothing is symbolic outside a trace, so nothing is ever assumed.
const NO_CONDITIONS = new Conditions();

type Call = Pick<Operation, "kind" | "attributes" | "regions" | "location"> & { readonly traits: OpTraits };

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

const kernels = new BoundedCache<Executable>(512, (kernel) => kernel.release());

/** About how many elements an op reads or multiplies. */
function workOf(
  { kind, traits, attributes, regions }: Call,
  inputs: readonly TensorType[],
  outputs: readonly TensorType[],
): number {
  let work = 0;
  for (const type of outputs) work = Math.max(work, sizeOf(type) as number);
  if (traits.selects) return work;
  // Only running it can tell, and its regions are worth compiling once.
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

function kernelFor(
  { kind, attributes, regions, location }: Call,
  types: readonly TensorType[],
  options?: InheritedOptions,
  operandCount = types.length,
): Executable {
  // A check on the GPU fails later, when its caller is gone, so its kernel must know the line. An inherited option reports it too.
  const position = primitiveOf(kind).effect || options ? (location ?? callSite()).position : undefined;
  const key = `${kind}${formatAttributes(attributes)}${types.map(formatType)}${regionsKey(regions)}${JSON.stringify([position, options, regions.map(hasWatchedOps)])}`;
  return kernels.obtain(key, () => {
    const builder = newBuilder(kind);
    const inputs = types.map((type) => builder.addParameter(type)).slice(0, operandCount);
    return makeExecutable(
      builder.finalize(builder.addOperation(kind, inputs, { attributes, regions, location: { position } })),
      options ?? {},
    );
  });
}

/** Whether a kernel of this op is as quick with named sizes as with numbers. */
const suitsNamedSizes = ({ kind, traits }: Call): boolean =>
  Boolean(traits.elementwise || traits.layout || traits.reducer) || OTHERS_WITH_NAMED_SIZES.has(kind);

/** Runs `call` as a kernel that serves other lengths too. */
function runWithNamedSizes(call: Call, inputs: readonly Tensor[], output: TensorType): Tensor[] {
  const shape = call.attributes.shape as Shape | undefined;
  // A size that only the result has is passed as that of an operand without elements.
  const carriers = shape
    ? [tensorOf({ dtype: "bool", shape: [...(output.shape as number[]), 0], data: new Uint8Array(0) })]
    : [];
  const operands = [...inputs, ...carriers];
  const sizes = new NamedSizes(operands.map(({ type }) => type));
  const attributes = shape ? { ...call.attributes, shape: sizes.inShape(shape) } : call.attributes;
  const types = operands.map(({ type }) => sizes.inType(type));
  return kernelFor({ ...call, attributes }, types, undefined, inputs.length)(operands);
}

/** Runs each op at once: a small one on the reference evaluator, a large one, a loop, one on the GPU, or one with options of `jit`, as a cached kernel. */
export const eager: Context<Tensor> = {
  apply(kind: OpKind, inputs: readonly Tensor[], options: OperationOptions): Tensor[] {
    const { attributes = NO_ATTRIBUTES, regions = NO_REGIONS, location } = options;
    // `findNaN` works on a whole graph, so what it watches is compiled in one piece.
    const isWatched = regions.some(hasWatchedOps);
    const traits = primitiveOf(kind);
    // The operands of a call say nothing of how much work it is. A composite is known to be one kernel or few.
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
    // The reference evaluator knows none of the options of `jit`.
    const hasOptions = inherited !== undefined || isWatched;
    const isLarge = isCompilable && workOf(call, types, outputs) >= KERNEL_THRESHOLD;
    // On the GPU each further operand would take one of a kernel's few bindings.
    if (inputs.some((input) => input.device === "webgpu")) return kernelFor(call, types, inherited)(inputs);
    // A large op or a loop is compiled only for speed, so it can do without Binaryen.
    if (hasOptions || ((isLarge || hasLoop(call)) && hasBinaryen())) {
      if (!hasOptions && suitsNamedSizes(call)) return runWithNamedSizes(call, inputs, outputs[0]);
      const general = liftScalars(call, inputs, tensorOf);
      const operandTypes = general.inputs.map((input) => input.type);
      return kernelFor(general.call, operandTypes, inherited)(general.inputs);
    }
    return evaluate(call, inputs.map(dataOf), outputs as StaticType[]).map(tensorOf);
  },
};
