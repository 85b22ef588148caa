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

/** NaN if a name in `size` has no value yet. */
export function evaluateSize(size: Size, sizes: Sizes): number {
  if (typeof size !== "object") return typeof size === "number" ? size : (sizes.get(size) ?? Number.NaN);
  const [operator, left, right = 0] = size;
  const apply = OPERATORS[operator as "add"] ?? Math[operator as MathFunction];
  return apply(evaluateSize(left, sizes), evaluateSize(right, sizes)) + 0;
}

/** The sizes that a caller gives, or that the arguments settle. */
export const namedSizesIn = ({ symbols }: FunctionManifest): string[] =>
  symbols.filter((symbol) => typeof symbol === "string");

export const shapeOf = ({ shape }: TensorSlot, sizes: Sizes): number[] =>
  shape.map((size) => evaluateSize(size, sizes));

export const formatSizes = (sizes: Sizes): string => [...sizes].map(([name, size]) => `${name} = ${size}`).join(", ");

/** The named sizes that the axes of some inputs settle. The first axis to show a name decides it. Inside a trace a value may be symbolic. */
export class SizeBindings<Value = number> {
  readonly sizes = new Map<string, Value>();
  /** For each name, the input that settled it. */
  readonly origins = new Map<string, string>();

  /** Settles the open names among the axes of `declared`, and says whether `shape` fits. An axis that is a formula is not compared. */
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

export function fails({ size, equal }: SizeCondition, sizes: Sizes): boolean {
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
    const failed = fn.conditions.find((condition) => fails(condition, sizes));
    if (!failed) return position;
    unmet ??= failed;
  }
  throw new TracefuseError("shape-mismatch", `${name} needs ${unmet?.text}, but got ${formatSizes(sizes)}.`);
}
