import { obtain } from "../../compiler/ir/maps.ts";
import type { ImportedModel, ModelPort } from "../../formats/imported/model.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { MOST_FIXED_ELEMENTS, type RequestedInput } from "../model-compiler.ts";
import { type Example, type Traced, type TracedInput, traceModel } from "./trace.ts";

// Chooses how much of a run to compile in. As little as works: the sizes stay named, and the values stay inputs.

/** Compiles a trace. It throws where the target needs more to be fixed. */
type Build<T> = (traced: Traced) => T;

/** The errors that no other sizes or values can mend. */
const FINAL = ["unsupported-dtype", "invalid-model", "invalid-file", "dtype-mismatch", "out-of-memory"];

const mayBeMended = (error: unknown): boolean => error instanceof TracefuseError && !FINAL.includes(error.code);

const isLargeAndFixed = ({ shape }: TracedInput): boolean =>
  shape.every((size) => typeof size === "number") && elementCount(shape as number[]) > MOST_FIXED_ELEMENTS;

/**
 * Traces for the usual sizes, with every flag set to `flag`. A merged decoder's first run gets an empty cache that it does not read,
 * whose length the file names like that of the encoder's output. So the inputs that a branch leaves unread get sizes of their own.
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
  const apart = inputs.map((input, i) =>
    isUnread(i) ? { ...input, shape: input.shape.map((size) => (isShared(size) ? `unread ${size}` : size)) } : input,
  );
  return traceModel(model, apart, example);
}

/** The variants for the ranks and sizes that the file declares, and for both values of a flag. None if a run must tell more. */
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
    if (!mayBeMended(error) || inputs.every(isLargeAndFixed)) throw error;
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
    obtain(symbols, `${size} ${name}`, () => {
      let symbol = name;
      while (sizes.has(symbol)) symbol += "'";
      sizes.set(symbol, size);
      return symbol;
    });
  const inputs = requested.map(({ name, dtype, dims }): TracedInput => {
    const shape = dims.map((size, axis) => {
      const own = declared.get(name)?.[axis] ?? `${name}[${axis}]`;
      return typeof own === "number" ? own : symbolFor(own, size);
    });
    return { name, dtype, shape };
  });
  return { inputs, sizes };
}

/** Traces with as few of the small inputs fixed as will do. */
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
    // First with its sizes named, and then with only its value left open.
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
  // If the inputs are at fault, the last attempt fails too, and its message has their sizes.
  for (const attempt of attempts) {
    try {
      return build(attempt());
    } catch (error) {
      if (!mayBeMended(error)) throw error;
    }
  }
  const constants = sized.map((input, i) => ({ ...input, value: requested[i].value }));
  return build(traceModel(model, constants, example));
}
