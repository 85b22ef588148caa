import { getOrCompute } from "../../compiler/ir/maps.ts";
import type { ImportedModel, ModelPort } from "../../formats/imported/model.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { MAX_FIXED_ELEMENTS, type RequestedInput } from "../model-compiler.ts";
import { type Example, type Traced, type TracedInput, traceModel } from "./trace.ts";

// Chooses how far to specialize a model for a run. It fixes as little as will compile: ideally, sizes stay named and
// values stay inputs.

/** Compiles a trace. It throws if the target needs more sizes or values to be fixed. */
type Build<T> = (traced: Traced) => T;

/** The errors that specializing further cannot cure. */
const FATAL_ERRORS = ["unsupported-dtype", "invalid-model", "invalid-file", "dtype-mismatch", "out-of-memory"];

const isRetryable = (error: unknown): boolean => error instanceof TracefuseError && !FATAL_ERRORS.includes(error.code);

const isLargeAndFixed = ({ shape }: TracedInput): boolean =>
  shape.every((size) => typeof size === "number") && elementCount(shape as number[]) > MAX_FIXED_ELEMENTS;

/**
 * Traces for the usual sizes, with every flag set to `flag`.
 *
 * The first run of a merged decoder gets an empty cache, which it does not read. The file gives that cache's length the
 * same name as the length of the encoder's output, which is not 0. So inputs that a branch does not read get their own
 * sizes.
 */
function traceUsual(model: ImportedModel, inputs: readonly TracedInput[], flag: boolean): Traced {
  const example = { sizes: undefined, flagAt: () => flag };
  const traced = traceModel(model, inputs, example);
  if (traced.flags.size === 0 || flag) return traced;
  const { parameters, operations, results } = traced.graph;
  const read = new Set([...results, ...operations.flatMap((op) => op.inputs)]);
  const isUnread = (position: number): boolean => !read.has(parameters[position]);
  const namesInUse = new Set(inputs.flatMap(({ shape }, i) => (isUnread(i) ? [] : shape)));
  const isShared = (size: number | string): boolean => typeof size === "string" && namesInUse.has(size);
  if (!inputs.some(({ shape }, i) => isUnread(i) && shape.some(isShared))) return traced;
  const separated = inputs.map((input, i) =>
    isUnread(i) ? { ...input, shape: input.shape.map((size) => (isShared(size) ? `unread ${size}` : size)) } : input,
  );
  return traceModel(model, separated, example);
}

/**
 * Compiles for the ranks and sizes that the file declares, and for both values of a flag. Returns no variants if the
 * model cannot be compiled before the inputs of a run are known.
 */
export function usualVariants<T>(model: ImportedModel, ports: readonly ModelPort[], build: Build<T>): T[] {
  if (ports.some(({ shape }) => !shape)) return [];
  const inputs = ports as readonly TracedInput[];
  const variants: T[] = [];
  try {
    for (const value of [false, true]) {
      const traced = traceUsual(model, inputs, value);
      variants.push(build(traced));
      if (traced.flags.size === 0) break;
    }
  } catch (error) {
    if (!isRetryable(error) || inputs.every(isLargeAndFixed)) throw error;
  }
  return variants;
}

/** `requested`, with named sizes wherever the file does not fix one, and the values of those names. */
function withNamedSizes(ports: readonly ModelPort[], requested: readonly RequestedInput[]) {
  const declared = new Map(ports.map(({ name, shape }) => [name, shape]));
  const sizes = new Map<string, number>();
  /** A file may give one name to axes that differ in a run. Each further value gets a name of its own. */
  const symbols = new Map<string, string>();
  const symbolFor = (name: string, size: number): string =>
    getOrCompute(symbols, `${size} ${name}`, () => {
      let symbol = name;
      while (sizes.has(symbol)) symbol += "'";
      sizes.set(symbol, size);
      return symbol;
    });
  const inputs = requested.map(({ name, dtype, dims }): TracedInput => {
    const shape = dims.map((size, axis) => {
      const declaredSize = declared.get(name)?.[axis] ?? `${name}[${axis}]`;
      return typeof declaredSize === "number" ? declaredSize : symbolFor(declaredSize, size);
    });
    return { name, dtype, shape };
  });
  return { inputs, sizes };
}

/** Traces with all small inputs as constants, and then frees each one that the trace can do without. */
function traceFixingValues(
  model: ImportedModel,
  inputs: readonly TracedInput[],
  requested: readonly RequestedInput[],
  example: Example,
): Traced {
  const fixedInputs = inputs.map((input, i) => {
    const { dims, value } = requested[i];
    return value ? { ...input, shape: dims, value } : input;
  });
  let traced = traceModel(model, fixedInputs, example);
  for (const [i, fixed] of fixedInputs.entries()) {
    if (!fixed.value) continue;
    // Try to free both its value and its sizes, and then only its value.
    for (const freed of [inputs[i], { ...fixed, value: undefined }]) {
      try {
        traced = traceModel(model, fixedInputs.with(i, freed), example);
        fixedInputs[i] = freed;
        break;
      } catch (error) {
        if (!(error instanceof TracefuseError)) throw error;
      }
    }
  }
  return traced;
}

/** The most general variant that serves a run with the `requested` inputs. */
export function variantFor<T>(
  model: ImportedModel,
  ports: readonly ModelPort[],
  requested: readonly RequestedInput[],
  build: Build<T>,
): T {
  const { inputs: named, sizes } = withNamedSizes(ports, requested);
  const sized = requested.map(({ name, dtype, dims }) => ({ name, dtype, shape: dims }));
  const flagAt = (position: number): boolean => Boolean(requested[position].value?.[0]);
  const example = { sizes, flagAt };
  const attempts = [
    () => traceModel(model, named, example),
    () => traceFixingValues(model, named, requested, example),
    () => traceFixingValues(model, sized, requested, example),
  ];
  // If the inputs are at fault, the final attempt below fails too, and its message shows their actual sizes.
  for (const attempt of attempts) {
    try {
      return build(attempt());
    } catch (error) {
      if (!isRetryable(error)) throw error;
    }
  }
  const constants = sized.map((input, i) => ({ ...input, value: requested[i].value }));
  return build(traceModel(model, constants, example));
}
