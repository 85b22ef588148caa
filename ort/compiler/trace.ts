import { type Graph, withConditions } from "../../compiler/ir/graph.ts";
import { withEagerLocations } from "../../compiler/ir/location.ts";
import { conditionsOf } from "../../compiler/kernels/manifest.ts";
import { traceWithGuards } from "../../compiler/tracing/guards.ts";
import { withGuards } from "../../compiler/tracing/variants.ts";
import type { ImportedModel } from "../../formats/imported/model.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { needsSeed } from "../../library/transforms/model-seeds.ts";
import { spec, traceFunction } from "../../library/transforms/tracing.ts";
import type { DType, TypedArray } from "../../runtime/arrays.ts";
import { SEED_INPUT } from "../../runtime/seed.ts";
import { type Sizes, selectVariant } from "../../runtime/sizes.ts";
import type { CompiledVariant } from "../model-compiler.ts";
import { valueText } from "../variants.ts";

/** An input as one trace takes it. With a `value` it is a constant, and its shape is all numbers. */
export interface TracedInput {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly (number | string)[];
  readonly value?: TypedArray;
}

/** The run that a trace must serve. */
export interface Example {
  /** `undefined` for the usual sizes. */
  readonly sizes: Sizes | undefined;
  /** The value of the bool input at `position`, which picks between branches of different shapes. */
  flagAt(position: number): boolean | undefined;
}

export interface Traced extends Pick<CompiledVariant, "inputs" | "takesSeed" | "conditions"> {
  readonly graph: Graph;
  /** The value of each flag that the trace has read, by its position among the inputs. */
  readonly flags: ReadonlyMap<number, boolean>;
}

/**
 * Traces `model` for `example`. The graph's parameters are the `inputs`, and then any seed. Throws if the graph cannot
 * serve that run.
 */
export function traceModel(model: ImportedModel, inputs: readonly TracedInput[], example: Example): Traced {
  const takesSeed = needsSeed(model.call);
  const all: readonly TracedInput[] = takesSeed ? [...inputs, { name: SEED_INPUT, dtype: "int32", shape: [] }] : inputs;

  function run(...parameters: Tensor[]): Tensor[] {
    const given = all.map(({ name, dtype, shape, value }, i) => {
      return [name, value ? tensorOf({ dtype, shape: shape as number[], data: value }) : parameters[i]] as const;
    });
    const outputs = model.call(Object.fromEntries(given));
    return model.outputs.map(({ name }) => outputs[name]);
  }

  const specs = all.map(({ dtype, shape }) => spec(dtype, shape));
  const settings = { name: "model", parameterNames: all.map(({ name }) => name), flagAt: example.flagAt };
  const attempt = traceWithGuards(example.sizes, () => withEagerLocations(() => traceFunction(run, specs, settings)));
  if ("error" in attempt) throw attempt.error;
  const { graph, flags } = attempt.value;
  const guards = attempt.guards.map(({ condition }) => condition);
  const conditions = conditionsOf(withConditions(graph, guards));
  if (example.sizes) selectVariant([{ name: "The model", conditions }], "The model", example.sizes);
  const served = inputs.map(({ name, shape, value }, i) => {
    const fixed = flags.has(i) ? Uint8Array.of(Number(flags.get(i))) : value;
    return fixed ? { name, shape, value: valueText(fixed) } : { name, shape };
  });
  return { graph: withGuards(graph, attempt.guards), inputs: served, takesSeed, conditions, flags };
}
