import { TracefuseError } from "./errors.ts";
import type { FunctionManifest, MathFunction, Size, SizeCondition, SizeOperator, TensorSlot } from "./manifest.ts";

/** The values of the named sizes in one call. */
export type Sizes = ReadonlyMap<string, number>;

const OPERATORS: Record<Exclude<SizeOperator, MathFunction>, (a: number, b: number) => number> = {
  add: (a, b) => a + b,
  mul: (a, b) => a * b,
  div: (a, b) => a / b,
  floordiv: (a, b) => Math.floor(a / (b || 1)),
  // As a cast of a float to int32: it truncates and saturates, and NaN gives 0.
  int: (a) => Math.max(Math.min(a, 2 ** 31 - 1), -(2 ** 31)) | 0,
};

/** Returns the value of a size expression, or NaN if one of its names has no value yet. */
export function evaluateSize(size: Size, sizes: Sizes): number {
  if (typeof size !== "object") return typeof size === "number" ? size : (sizes.get(size) ?? Number.NaN);
  const [operator, left, right = 0] = size;
  const apply = OPERATORS[operator as "add"] ?? Math[operator as MathFunction];
  // Adding 0 turns -0 into 0.
  return apply(evaluateSize(left, sizes), evaluateSize(right, sizes)) + 0;
}

/** The named sizes of a function, without the expressions that are derived from them. */
export const namedSizesIn = ({ symbols }: FunctionManifest): string[] =>
  symbols.filter((symbol) => typeof symbol === "string");

export const shapeOf = ({ shape }: TensorSlot, sizes: Sizes): number[] =>
  shape.map((size) => evaluateSize(size, sizes));

export const formatSizes = (sizes: Sizes): string => [...sizes].map(([name, size]) => `${name} = ${size}`).join(", ");

/**
 * Infers named sizes from the shapes of inputs: binding `["batch", 784]` to `[32, 784]` gives batch = 32. The first
 * axis that has a name decides its value. Inside a trace, a value may itself be symbolic.
 */
export class SizeBindings<Value = number> {
  readonly sizes = new Map<string, Value>();
  /** For each name, the input that it was inferred from. */
  readonly origins = new Map<string, string>();

  /** Binds the unbound names in `declared`, and returns whether `shape` matches. Expressions are not compared. */
  bind(input: string, declared: readonly Size[], shape: readonly Value[]): boolean {
    if (declared.length !== shape.length) return false;
    let fits = true;
    for (const [axis, size] of declared.entries()) {
      if (typeof size === "string" && !this.sizes.has(size)) {
        this.sizes.set(size, shape[axis]);
        this.origins.set(size, input);
      }
      if (typeof size !== "object") fits &&= (typeof size === "string" ? this.sizes.get(size) : size) === shape[axis];
    }
    return fits;
  }
}

export function violates({ size, equal }: SizeCondition, sizes: Sizes): boolean {
  const value = evaluateSize(size, sizes);
  return equal ? value !== 0 : value < 0;
}

/** The position of the first function named `name` whose conditions hold at `sizes`. */
export function selectVariant(
  functions: readonly Pick<FunctionManifest, "name" | "conditions">[],
  name: string,
  sizes: Sizes,
): number {
  let unmet: SizeCondition | undefined;
  for (const [position, fn] of functions.entries()) {
    if (fn.name !== name) continue;
    const failed = fn.conditions.find((condition) => violates(condition, sizes));
    if (!failed) return position;
    unmet ??= failed;
  }
  throw new TracefuseError("shape-mismatch", `${name} needs ${unmet?.text}, but got ${formatSizes(sizes)}.`);
}
