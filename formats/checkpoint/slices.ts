import type { TensorSliceProto } from "../schemas/tensorflow/core/framework/tensor_slice_pb.ts";
import { damaged } from "./files.ts";
import { byteLengthOf, countOf, quote, type VariableData, type VariableType } from "./variables.ts";

// A partitioned variable is saved as slices: boxes that together fill it.

export interface SliceExtent {
  readonly start: readonly number[];
  readonly shape: readonly number[];
}

export interface VariableSlice extends SliceExtent {
  load(): VariableData;
}

/** The length that a key gives for an axis that the slice covers entirely. */
const WHOLE_AXIS = -1n;

/** Encodes an integer so that its bytes sort in numeric order: one leading bit per byte, then its two's complement. */
function orderedInteger(value: bigint): string {
  let length = 1;
  while (BigInt.asIntN(7 * length, value) !== value) length++;
  const bits = BigInt.asUintN(8 * length, value) ^ (((1n << BigInt(length)) - 1n) << BigInt(7 * length));
  return Buffer.from(bits.toString(16).padStart(2 * length, "0"), "hex").toString("latin1");
}

/** The key of a slice in a table of either format, in TensorFlow's `OrderedCode`. */
export function sliceKey(name: string, { extent }: TensorSliceProto): string {
  const escaped = Buffer.from(name).toString("latin1").replaceAll("\x00", "\x00\xff");
  const rank = extent.length === 0 ? "\x00" : `\x01${String.fromCharCode(extent.length)}`;
  const bounds = extent.flatMap(({ start, hasLength }) => [start, hasLength.value ?? WHOLE_AXIS]);
  return `\x00${escaped}\x00\x01${rank}${bounds.map(orderedInteger).join("")}`;
}

/** The part of a variable of the shape `whole` that a slice holds. */
export function boxOf(file: string, name: string, whole: readonly number[], { extent }: TensorSliceProto): SliceExtent {
  const start = extent.map((axis) => Number(axis.start));
  const shape = extent.map(({ hasLength }, axis) => Number(hasLength.value ?? whole[axis]));
  const fits = whole.every((size, axis) => start[axis] >= 0 && shape[axis] >= 0 && start[axis] + shape[axis] <= size);
  if (!fits || extent.length !== whole.length) damaged(file, `is corrupted: a slice of ${quote(name)} lies outside it`);
  return { start, shape };
}

const overlap = (a: SliceExtent, b: SliceExtent): boolean =>
  a.start.every(
    (start, axis) => Math.max(start, b.start[axis]) < Math.min(start + a.shape[axis], b.start[axis] + b.shape[axis]),
  );

/** Visits each run of elements that is contiguous both in `box` and in the whole, with its offset in each. */
function forEachRun(
  whole: readonly number[],
  box: SliceExtent,
  visit: (from: number, to: number, length: number) => void,
) {
  const lastPartialAxis = box.shape.findLastIndex((size, axis) => size !== whole[axis]);
  const inner = Math.max(0, lastPartialAxis);
  const strides = whole.map((_, axis) => countOf(whole.slice(axis + 1)));
  const origin = box.start.reduce((sum, start, axis) => sum + start * strides[axis], 0);
  const length = countOf(box.shape.slice(inner));
  const count = countOf(box.shape);
  for (let from = 0; from < count; from += length) {
    let to = origin;
    for (let axis = inner - 1, rest = from / length; axis >= 0; rest = Math.floor(rest / box.shape[axis--])) {
      to += (rest % box.shape[axis]) * strides[axis];
    }
    visit(from, to, length);
  }
}

/** The elements of a variable, from its slices. `file` is what errors call the checkpoint. */
export function assemble(
  file: string,
  name: string,
  type: VariableType,
  slices: readonly VariableSlice[],
): VariableData {
  const count = countOf(type.shape);
  const held = slices.reduce((sum, { shape }) => sum + countOf(shape), 0);
  if (held < count) damaged(file, `is incomplete: its slices of ${quote(name)} hold ${held} of ${count} elements`);
  if (slices.some((a, i) => slices.some((b, j) => j < i && overlap(a, b)))) {
    damaged(file, `is corrupted: its slices of ${quote(name)} overlap`);
  }
  // Load the slices first, so that a damaged header cannot cause a larger allocation than the files hold.
  const parts = slices.map((slice) => slice.load());
  if (parts.length === 1) return parts[0];
  const bytes = byteLengthOf(type);
  const whole: VariableData = bytes === undefined ? new Array(count) : new Uint8Array(bytes);
  const width = whole.length / count;
  for (const [index, part] of parts.entries()) {
    forEachRun(type.shape, slices[index], (from, to, length) => {
      if (Array.isArray(whole)) for (let i = 0; i < length; i++) whole[to + i] = part[from + i] as Uint8Array;
      else whole.set((part as Uint8Array).subarray(from * width, (from + length) * width), to * width);
    });
  }
  return whole;
}
