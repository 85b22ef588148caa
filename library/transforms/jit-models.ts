import type { Dim } from "../../compiler/ir/dim.ts";
import { sameShape } from "../../compiler/ir/types.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { failedWhileRunning } from "../../runtime/jit/leaves.ts";
import type { ModelPort } from "../../runtime/manifest.ts";
import { isPlainObject } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { currentTrace } from "../core/dispatch.ts";
import { Tensor } from "../core/tensor.ts";
import type { AnyFunction } from "./functions.ts";
import { type Spec, spec, typeOfLeaf } from "./tracing.ts";

// `jit(model.call)` compiles for the exact sizes of its first call. Once a named size changes, as the length of a key-value
// cache does with each token, it compiles once more with every named size symbolic.

type DeclaredInput = Pick<ModelPort, "name" | "shape">;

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

/** The codes of errors that say that the model needs fixed sizes, as for the length of a DFT. */
const NEEDS_FIXED_SIZES = ["traced-value", "unsupported"];

/** Compiles `f` with `jitWith`. If `f` is a model's `call`, it switches to symbolic sizes once a named size changes. */
export function jitModel(f: AnyFunction, jitWith: (specs?: InputSpecs) => CachingFunction): CachingFunction {
  const fixed = jitWith();
  const inputs = modelInputs.get(f);
  if (!inputs) return fixed;
  let firstSizes: Dim[] | undefined;
  let needsFixedSizes = false;
  /** The versions with symbolic sizes, keyed by their specs. */
  const symbolic = new Map<string, CachingFunction>();
  /** The one of those that ran most recently. */
  let lastSymbolic: CachingFunction | undefined;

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
    if (!lastSymbolic?.resemblesLast?.(args)) lastSymbolic = symbolicFor(given);
    try {
      return lastSymbolic(...args);
    } catch (error) {
      if (!(error instanceof TracefuseError) || failedWhileRunning(error)) throw error;
      // Nothing has run yet, so try fixed sizes. If the arguments are at fault, this throws too, with their actual
      // sizes.
      const results = fixed(...args);
      needsFixedSizes = NEEDS_FIXED_SIZES.includes(error.code);
      return results;
    }
  };
  call.clearCache = (): void => {
    for (const each of [fixed, ...symbolic.values()]) each.clearCache();
    symbolic.clear();
    lastSymbolic = undefined;
    firstSizes = undefined;
    needsFixedSizes = false;
  };
  return call;
}
