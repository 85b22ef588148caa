import { type Dim, maxDim, productOf } from "../../../compiler/ir/dim.ts";
import type { DType } from "../../../compiler/ir/dtype.ts";
import { checkRank, checkTensorSize } from "../../../compiler/ir/limits.ts";
import { range, type Shape } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import {
  checkChoice,
  checkCount,
  checkDType,
  checkFlag,
  checkInteger,
  checkOptions,
  checkShape,
  checkSize,
  isPlainObject,
  type ShapeLike,
} from "../../core/arguments.ts";
import { cast, toIndex, toTensor } from "../../core/operands.ts";
import { type Tensor, type TensorLike, tensorOf } from "../../core/tensor.ts";
import { clamp, wrapPositions } from "../../indexing/positions.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { broadcast, iota, reshape } from "../../primitives/views.ts";
import { floorDivide } from "../elementwise/arithmetic.ts";
import { stack } from "../shapes/joining.ts";

// Functions that return indices: of grids, of triangles, and of the elements of a flattened tensor.

const onlyAxis = (shape: Shape, axis: number): Shape => shape.map((size, i) => (i === axis ? size : 1));

export interface MeshgridOptions {
  /** With "ij", axis `i` follows vector `i`. With "xy", the default, the first two axes are swapped. */
  readonly indexing?: "xy" | "ij";
  /** Leaves the other axes of each result at size 1. */
  readonly sparse?: boolean;
  /** Has no effect, since tensors are immutable. */
  readonly copy?: boolean;
}

/** Returns coordinate tensors for the grid that the vectors span, one tensor for each vector. */
export function meshgrid(
  ...args: TensorLike[] | [...vectors: TensorLike[], options: MeshgridOptions | undefined]
): Tensor[] {
  const caller = "np.meshgrid";
  const hasOptions = isPlainObject(args.at(-1)) || args.at(-1) === undefined;
  const options = hasOptions ? (args.at(-1) as MeshgridOptions) : undefined;
  const {
    indexing = "xy",
    sparse = false,
    copy = true,
  } = checkOptions(caller, options, ["indexing", "sparse", "copy"]);
  checkFlag(caller, "copy", copy);
  checkFlag(caller, "sparse", sparse);
  const vectors = (hasOptions ? args.slice(0, -1) : args).map((x) => toTensor(caller, x as TensorLike));
  const notVector = vectors.find(({ ndim }) => ndim !== 1);
  if (notVector) shapeMismatch(caller, "vectors", [notVector.shape]);
  const exchanges = checkChoice(caller, "indexing", indexing, ["xy", "ij"]) === "xy" && vectors.length > 1;
  const axisOf = (i: number): number => (exchanges && i < 2 ? 1 - i : i);
  const shape = checkShape(
    caller,
    vectors.map((_, i) => vectors[axisOf(i)].size),
  );
  const lines = vectors.map((vector, i) => reshape(vector, onlyAxis(shape, axisOf(i))));
  return sparse ? lines : lines.map((line) => broadcast(line, shape));
}

export interface IndicesOptions {
  /** The default is int32. */
  readonly dtype?: DType;
  /** Returns a list, in which each tensor's other axes have size 1. */
  readonly sparse?: boolean;
}

/** Returns the index of every element of a shape along each axis, stacked along a new first axis. */
export function indices(dimensions: ShapeLike, options: IndicesOptions & { sparse: true }): Tensor[];
export function indices(dimensions: ShapeLike, options?: IndicesOptions & { sparse?: false }): Tensor;
export function indices(dimensions: ShapeLike, options?: IndicesOptions): Tensor | Tensor[] {
  const { dtype = "int32", sparse = false } = checkOptions("np.indices", options, ["dtype", "sparse"]);
  checkDType("np.indices", dtype);
  checkFlag("np.indices", "sparse", sparse);
  const shape = checkShape("np.indices", dimensions);
  const positions = shape.map((_, axis) => cast(iota(sparse ? onlyAxis(shape, axis) : shape, axis), dtype));
  if (sparse) return positions;
  return shape.length === 0 ? filled([0], 0, dtype) : stack(positions);
}

export interface DiagIndicesOptions {
  /** The number of axes. The default is 2. */
  readonly ndim?: number;
}

/** Returns the indices of the main diagonal along each axis, for `get` and `at`. */
export function diagIndices(n: Dim, options?: DiagIndicesOptions): Tensor[] {
  const caller = "np.diagIndices";
  const { ndim = 2 } = checkOptions(caller, options, ["ndim"]);
  const size = checkSize(caller, "size", n);
  checkRank(`the ndim of ${caller} is`, checkCount(caller, "ndim", ndim));
  return range(0, ndim).map(() => iota([size], 0));
}

export interface TriangleIndicesOptions {
  /** The diagonal that bounds the triangle: 0, the default, is the main one, and those above it are positive. */
  readonly k?: number;
  /** The number of columns. The default is the number of rows. */
  readonly m?: number | null;
}

function triangleIndices(caller: string, side: 1 | -1, n: number, options?: TriangleIndicesOptions): Tensor[] {
  const { k = 0, m } = checkOptions(caller, options, ["k", "m"]);
  checkInteger(caller, "option k", k);
  const height = checkCount(caller, "size", n);
  const width = checkCount(caller, "size", m ?? n);
  const columnsOf = (row: number): [first: number, end: number] =>
    side === 1 ? [Math.min(Math.max(row + k, 0), width), width] : [0, Math.max(Math.min(row + k + 1, width), 0)];
  // Only the rows from `top` up to `bottom` have any elements.
  const rowsWithElements = side === 1 ? [0, Math.min(height, width - k)] : [Math.max(-k, 0), height];
  const [top, bottom] = width === 0 ? [0, 0] : rowsWithElements;
  checkTensorSize("int32", [bottom - top]);
  let count = 0;
  for (let row = top; row < bottom; row++) {
    const [first, end] = columnsOf(row);
    count += end - first;
  }
  checkTensorSize("int32", [count]);
  const rows = new Int32Array(count);
  const columns = new Int32Array(count);
  for (let row = top, next = 0; row < bottom; row++) {
    const [first, end] = columnsOf(row);
    rows.fill(row, next, next + end - first);
    for (let column = first; column < end; column++) columns[next++] = column;
  }
  return [rows, columns].map((data) => tensorOf({ dtype: "int32", shape: [count], data }));
}

/** Returns the row and column indices of the elements on and below a diagonal of a matrix of `n` rows. */
export const trilIndices = (n: number, options?: TriangleIndicesOptions): Tensor[] =>
  triangleIndices("np.trilIndices", -1, n, options);

/** Returns the row and column indices of the elements on and above a diagonal of a matrix of `n` rows. */
export const triuIndices = (n: number, options?: TriangleIndicesOptions): Tensor[] =>
  triangleIndices("np.triuIndices", 1, n, options);

/** Converts indices into a flattened tensor to indices along each axis of `shape`. Indices out of range are clamped. */
export function unravelIndex(indices: TensorLike, shape: ShapeLike): Tensor[] {
  const sizes = checkShape("np.unravelIndex", shape);
  const total = productOf(sizes);
  const flat = clamp(wrapPositions(toIndex("np.unravelIndex", indices), total), total);
  return sizes.map((size, axis) => {
    const stride = maxDim(productOf(sizes.slice(axis + 1)), 1);
    return op("rem", floorDivide(flat, stride), maxDim(size, 1));
  });
}
