import type { Dim } from "../../compiler/ir/dim.ts";
import { isInteger } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import type { ErrorCode } from "../../runtime/errors.ts";
import { checkDim, checkInteger, checkList, describe } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { apply } from "../core/dispatch.ts";
import { promote, tracedNumber } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { broadcast, reshape } from "../primitives/views.ts";

// Checks of inputs and attrs. Messages keep TensorFlow's key phrases, since those are what its users search for.

/** Integers that determine a shape: numbers, sizes, arrays of them, or an integer tensor that is not traced. */
export type Sizes = TensorLike | bigint | readonly Sizes[];

/** For each traced vector that was computed only from sizes, those sizes. */
export const sizesOfVector = new WeakMap<Tensor, Shape>();

export function reject(caller: string, code: ErrorCode, reason: string): never {
  return fail(code, `${caller}: ${reason}${reason.endsWith(".") ? "" : "."}`);
}

/** Returns a shape as TensorFlow prints it. */
export const shapeText = (shape: readonly unknown[]): string => `[${shape.join(",")}]`;

/** Fails the call unless `holds`. Each `{0}`, `{1}`… in `reason` stands for one of `values`. */
export function assertThat(caller: string, holds: Tensor, reason: string, values: readonly Tensor[] = []): void {
  apply("assert", [holds, ...values], { message: `${caller}: ${reason}.` });
}

/** Returns whether the values of an input can be read now, without waiting for a call or a device. */
export const isKnown = (value: unknown): boolean =>
  !(value instanceof Tensor) || sizesOfVector.has(value) || (!value.traced && value.device === "cpu");

/** Returns `value` with its tensors and typed arrays as nested arrays. */
function unpacked(caller: string, what: string, value: unknown): unknown {
  if (isTypedArray(value)) return Array.from(value as ArrayLike<unknown>);
  if (!(value instanceof Tensor)) return value;
  if (sizesOfVector.has(value)) return sizesOfVector.get(value);
  if (value.traced) {
    const advice = "Close over it, or pass plain numbers through staticArgnums";
    reject(caller, "traced-value", `${what} decides a shape, so it must be known while tracing. ${advice}`);
  }
  if (!isInteger(value.dtype)) reject(caller, "dtype-mismatch", `${what} must hold integers, but is ${value.dtype}`);
  return value.toArray();
}

function readSize(caller: string, what: string, value: unknown): Dim {
  const scalar = unpacked(caller, what, value);
  return checkDim(caller, what, typeof scalar === "bigint" ? Number(scalar) : scalar);
}

/** Reads an integer, given alone or as the only entry of a vector. */
export function readInteger(caller: string, what: string, value: unknown): number {
  const given = unpacked(caller, what, value);
  const scalar = Array.isArray(given) && given.length === 1 ? given[0] : given;
  return checkInteger(caller, what, readSize(caller, what, scalar));
}

export const readSizes = (caller: string, what: string, value: unknown, length?: number): Dim[] =>
  checkList(caller, what, unpacked(caller, what, value), length).map((size) => readSize(caller, what, size));

/** Reads `count` pairs of `[before, after]`, one for each axis. */
export const readPairs = (caller: string, what: string, value: unknown, count: number): Dim[][] =>
  checkList(caller, what, unpacked(caller, what, value), count).map((row) =>
    readSizes(caller, `rows of ${what}`, row, 2),
  );

export const isNegative = (size: Dim): boolean => typeof size === "number" && size < 0;

export function required<T>(caller: string, option: string, value: T | undefined): T {
  return value === undefined ? fail("invalid-option", `${caller} needs the option ${option}.`) : value;
}

export function checkBlockSize(caller: string, blockSize: unknown): number {
  const size = checkInteger(caller, "option blockSize", required(caller, "blockSize", blockSize));
  return size > 1 ? size : reject(caller, "invalid-option", `Block size should be > 1, but blockSize is ${size}`);
}

/** Converts `values` to tensors of one dtype. Plain numbers take the dtype of the tensors, which are never promoted. */
export function ofOneDType(caller: string, values: readonly TensorLike[]): Tensor[] {
  const [first, ...others] = values.filter((value): value is Tensor => value instanceof Tensor && !tracedNumber(value));
  const tensors = promote(caller, values);
  const mismatched = first && [...others, ...tensors].find(({ dtype }) => dtype !== first.dtype);
  if (!mismatched) return tensors;
  const found = `${describe(first)} and ${mismatched.dtype} values`;
  return reject(caller, "dtype-mismatch", `The inputs must have one dtype, but got ${found}. Convert with astype`);
}

/**
 * Gives `x` a `shape` that may equal its own, without broadcasting. For symbolic sizes, their equality becomes a
 * condition of the graph.
 */
export function withShape(x: Tensor, shape: Shape): Tensor {
  const unstretched = shape.map((size, axis) => (x.type.shape[axis] === 1 ? 1 : size));
  return reshape(broadcast(x, unstretched), shape);
}
