import type { Dim } from "../../compiler/ir/dim.ts";
import { sameShape } from "../../compiler/ir/types.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { isPlainObject } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { currentTrace } from "../core/dispatch.ts";
import { Tensor } from "../core/tensor.ts";
import type { AnyFunction } from "./functions.ts";
import { type Spec, spec, typeOfLeaf } from "./tracing.ts";

// `jit(model.call)` compiles for the exact sizes of its first call. Once a named size changes, as the length of a key-value
// cache does with each token, it compiles once more with every named size symbolic.

/** An input of an imported model. A string in its shape is a named size. */
interface DeclaredInput {
  readonly name: string;
  readonly shape: readonly (number | string)[] | undefined;
}

type InputSpecs = Record<string, Spec | null>;

export interface CachingFunction {
  (...args: unknown[]): unknown;
  clearCache(): void;
  /** Whether `args` differ from those of the last call only in the named sizes of its specs. */
  resemblesLast?(args: readonly unknown[]): boolean;
}

const modelInputs = new WeakMap<AnyFunction, readonly DeclaredInput[]>();

/** Tells `jit` that the first argument of `call` is an object of these `inputs`. */
export function declareInputs(call: AnyFunction, inputs: readonly DeclaredInput[]): void {
  if (inputs.some(({ shape }) => shape?.some((size) => typeof size === "string"))) modelInputs.set(call, inputs);
}

const isArray = (value: unknown): value is Tensor | TypedArray => value instanceof Tensor || isTypedArray(value);

/** The sizes of all the axes of `given`. Only the named ones can differ between two valid calls. */
function axisSizes(inputs: readonly DeclaredInput[], given: Record<string, unknown>): Dim[] {
  const sizes: Dim[] = [];
  for (const { name, shape } of inputs) {
    const value = given[name];
    if (shape && isArray(value)) sizes.push(...typeOfLeaf(value, name).shape);
  }
  return sizes;
}

/** The specs of `given` with the model's named sizes symbolic. */
function symbolicSpecs(inputs: readonly DeclaredInput[], given: Record<string, unknown>): InputSpecs {
  const specs: InputSpecs = Object.fromEntries(Object.keys(given).map((name) => [name, null]));
  const sizes = new Map<string, unknown>();
  for (const { name, shape: declared } of inputs) {
    const value = given[name];
    if (!isArray(value)) continue;
    const { dtype, shape } = typeOfLeaf(value, name);
    if (declared?.length !== shape.length) continue;
    const symbolic = declared.map((size, axis) => {
      if (typeof size === "number") return shape[axis] as number;
      // A file may give one name to axes that differ in a call. Such an axis gets a name of its own.
      const symbol = (sizes.get(size) ?? shape[axis]) === shape[axis] ? size : `${size} of ${name}[${axis}]`;
      sizes.set(symbol, shape[axis]);
      return symbol;
    });
    specs[name] = spec(dtype, symbolic);
  }
  return specs;
}

/** The codes of errors that say that the call has begun to run. Any other error comes before it has had an effect. */
const RUNTIME_FAILURES = ["check-failed", "timeout"];

/** The codes of errors that say that the model needs fixed sizes, as for the length of a DFT. */
const NEEDS_FIXED_SIZES = ["traced-value", "unsupported"];

/** `f` compiled by `jitWith`: for fixed sizes, or with specs if `f` is a model's `call` and its named sizes have changed. */
export function jitModel(f: AnyFunction, jitWith: (specs?: InputSpecs) => CachingFunction): CachingFunction {
  const fixed = jitWith();
  const inputs = modelInputs.get(f);
  if (!inputs) return fixed;
  let firstSizes: Dim[] | undefined;
  let needsFixedSizes = false;
  /** By the names of the inputs and of their sizes. */
  const symbolic = new Map<string, CachingFunction>();
  /** The one of those that ran last. */
  let general: CachingFunction | undefined;

  const symbolicFor = (given: Record<string, unknown>): CachingFunction => {
    const specs = symbolicSpecs(inputs, given);
    const key = JSON.stringify(
      Object.keys(specs)
        .sort()
        .map((name) => [name, specs[name]?.dtype, specs[name]?.shape.join()]),
    );
    const compiled = symbolic.get(key) ?? jitWith(specs);
    symbolic.set(key, compiled);
    return compiled;
  };

  const call = (...args: unknown[]): unknown => {
    const [given] = args;
    if (needsFixedSizes || currentTrace() || !isPlainObject(given)) return fixed(...args);
    const sizes = axisSizes(inputs, given);
    if (sameShape(sizes, firstSizes ?? sizes)) {
      const results = fixed(...args);
      firstSizes = sizes;
      return results;
    }
    if (!general?.resemblesLast?.(args)) general = symbolicFor(given);
    try {
      return general(...args);
    } catch (error) {
      if (!(error instanceof TracefuseError) || RUNTIME_FAILURES.includes(error.code)) throw error;
      // If the arguments are at fault, this throws too, and its message has their sizes.
      const results = fixed(...args);
      needsFixedSizes = NEEDS_FIXED_SIZES.includes(error.code);
      return results;
    }
  };
  call.clearCache = (): void => {
    for (const each of [fixed, ...symbolic.values()]) each.clearCache();
    symbolic.clear();
    general = undefined;
    firstSizes = undefined;
    needsFixedSizes = false;
  };
  return call;
}
