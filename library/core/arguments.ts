import { type Dim, isDim, SymbolicDim } from "../../compiler/ir/dim.ts";
import { DTYPE_NAMES, type DType, isDType } from "../../compiler/ir/dtype.ts";
import { checkRank } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { currentTrace } from "./dispatch.ts";
import { Tensor } from "./tensor.ts";

// Checks for arguments that are not tensors. Each returns the checked value or throws. For the error message, `caller`
// is the public name of the function, such as "np.sum", and `what` is the name of the argument.

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  // The last test accepts plain objects from another realm, such as an iframe.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Returns a short description of `value` for an error message. */
export function describe(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return "a function";
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value !== "object" || value === null || value instanceof SymbolicDim) return String(value);
  if (value instanceof Tensor) return `a tensor of ${value.dtype} [${value.shape.join(", ")}]`;
  if (Array.isArray(value)) return `an array of ${value.length}`;
  return isPlainObject(value) ? "an object" : `a ${value.constructor?.name}`;
}

export const describeKeys = (object: object): string =>
  `an object with the keys {${Object.keys(object).sort().join(", ")}}`;

/** Returns `options`, or `{}` if there are none. Throws on an option that is not in `known`. */
export function checkOptions<T extends object>(
  caller: string,
  options: T | undefined,
  known: readonly (keyof T & string)[],
): Partial<T> {
  if (options === undefined) return {};
  const choices = known.length > 0 ? `Its options are ${known.join(", ")}.` : "It has none.";
  if (!isPlainObject(options)) {
    fail("invalid-option", `${caller} takes its options as an object, but got ${describe(options)}. ${choices}`);
  }
  for (const name in options) {
    if (!known.includes(name as keyof T & string))
      fail("invalid-option", `${caller} has no option "${name}". ${choices}`);
  }
  return options;
}

export function checkDType(caller: string, dtype: unknown): DType {
  if (isDType(dtype)) return dtype;
  return fail(
    "unsupported-dtype",
    `${caller} cannot use the dtype ${describe(dtype)}. Use one of ${DTYPE_NAMES.join(", ")}.`,
  );
}

export function checkFunction(caller: string, f: unknown): void {
  if (typeof f !== "function") fail("invalid-argument", `${caller} needs a function, but got ${describe(f)}.`);
}

export const STATIC_ADVICE = "If it is an argument of a jitted function, list it in staticArgnums.";

/**
 * Calls `read`, which reads the values of a tensor. If that tensor is traced, throws an error with the message
 * `reason`.
 */
export function readConcrete<T>(reason: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof TracefuseError) || error.code !== "traced-value") throw error;
    return fail("traced-value", reason);
  }
}

function rejectStatic(caller: string, what: string, expected: string, value: unknown): never {
  if (!(value instanceof Tensor) || !value.traced) {
    return fail("invalid-argument", `The ${what} of ${caller} must be ${expected}, but got ${describe(value)}.`);
  }
  return fail(
    "traced-value",
    `The ${what} of ${caller} must be known while tracing, but it is traced. ${STATIC_ADVICE}`,
  );
}

/** Checks that `value` is an integer. A traced value is an error. */
export function checkInteger(caller: string, what: string, value: unknown): number {
  return Number.isSafeInteger(value) ? (value as number) : rejectStatic(caller, what, "a whole number", value);
}

/** Checks that `value` is an integer, of either sign, or a symbolic size. */
export function checkDim(caller: string, what: string, value: unknown): Dim {
  return isDim(value) ? value : rejectStatic(caller, what, "a whole number", value);
}

/** A list of sizes, or one size. */
export type ShapeLike = Dim | readonly Dim[];

/** Checks a `ShapeLike` and returns it as a list. A symbolic size adds the condition `size >= 0` to the graph. */
export function checkShape(caller: string, shape: unknown): Shape {
  if (Array.isArray(shape)) checkRank(`${caller} got`, shape.length);
  const sizes = Array.from(Array.isArray(shape) ? shape : [shape], (size) => checkDim(caller, "shape", size));
  const isNegative = (size: Dim): boolean =>
    typeof size === "number" ? size < 0 : currentTrace()?.require({ left: size, relation: ">=", right: 0 }) === false;
  if (sizes.some(isNegative)) {
    fail("invalid-argument", `The shape of ${caller} cannot hold a negative size, but got [${sizes.join(", ")}].`);
  }
  return sizes;
}

/** Checks that `axis` is in range, and returns it as a non-negative number: -1 becomes `rank - 1`. */
export function checkAxis(caller: string, axis: unknown, rank: number): number {
  const position = checkInteger(caller, "axis", axis);
  if (position < -rank || position >= rank) {
    fail("invalid-axis", `${caller} got axis ${position}, which is out of range for ${rank} dimensions.`);
  }
  // Adding 0 turns -0 into 0.
  return position < 0 ? position + rank : position + 0;
}

/** Like `checkAxis`, for one axis or a list of distinct axes. */
export function checkAxes(caller: string, axes: unknown, rank: number): number[] {
  const positions = Array.from(Array.isArray(axes) ? axes : [axes], (axis) => checkAxis(caller, axis, rank));
  if (new Set(positions).size < positions.length) fail("invalid-axis", `${caller} got an axis twice in [${axes}].`);
  return positions;
}

/** The options of a function that takes none, although the JAX function of the same name does. */
export type NoOptions = Record<string, never>;

export function checkFlag(caller: string, option: string, value: unknown): boolean {
  if (typeof value === "boolean") return value;
  return fail("invalid-option", `The option ${option} of ${caller} must be true or false, but got ${describe(value)}.`);
}

export function checkChoice<T extends string>(caller: string, what: string, value: unknown, choices: readonly T[]): T {
  if (choices.includes(value as T)) return value as T;
  const known = choices.map(describe).join(" or ");
  return fail("invalid-option", `The ${what} of ${caller} must be ${known}, but got ${describe(value)}.`);
}

/** Checks that `value` is an array, of `length` entries if that is given, and returns a copy. */
export function checkList(caller: string, what: string, value: unknown, length?: number): unknown[] {
  if (Array.isArray(value) && (length === undefined || value.length === length)) return Array.from(value);
  const expected = length === undefined ? "an array" : `an array of ${length}`;
  return fail("invalid-argument", `The ${what} of ${caller} must be ${expected}, but got ${describe(value)}.`);
}

/** Checks that `value` is an array of positive integers, such as strides. */
export function checkPositives(caller: string, what: string, value: unknown, length?: number): number[] {
  const numbers = checkList(caller, what, value, length).map((entry) => checkInteger(caller, what, entry));
  if (numbers.every((number) => number > 0)) return numbers;
  return fail("invalid-argument", `The ${what} of ${caller} must be positive, but got [${numbers.join(", ")}].`);
}

/** Checks that `value` is a non-negative integer or a symbolic size. */
export function checkSize(caller: string, what: string, value: unknown): Dim {
  const size = checkDim(caller, what, value);
  if (typeof size !== "number" || size >= 0) return size;
  return fail("invalid-argument", `The ${what} of ${caller} cannot be negative, but got ${size}.`);
}

/** Checks that `value` is a non-negative integer. Unlike `checkSize`, it rejects a symbolic size. */
export const checkCount = (caller: string, what: string, value: unknown): number =>
  checkSize(caller, what, checkInteger(caller, what, value)) as number;
