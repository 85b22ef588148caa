import { addDims, type Dim, maxDim, minDim, productOf } from "../../compiler/ir/dim.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { checkFlag, checkOptions, checkShape } from "../core/arguments.ts";
import { cast, toIndex } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { scan } from "../lax/index.ts";
import { concatenate } from "../np/index.ts";
import { cumulate } from "../primitives/cumulative.ts";
import { filled, op } from "../primitives/pointwise.ts";
import { iota, mayMatch, narrow, reshape } from "../primitives/views.ts";
import { assertThat, ofOneDType, readSizes, reject, type Sizes, shapeText, withShape } from "./inputs.ts";

export interface EditDistanceOptions {
  /** Whether to divide by the length of the truth. The default is true. */
  readonly normalize?: boolean;
}

/** A sparse tensor whose last axis runs along sequences. */
interface Sparse {
  readonly name: string;
  readonly indices: Tensor;
  readonly values: Tensor;
  readonly shape: Shape;
}

/** Sequences as the rows of a matrix, each from its first column on. */
interface Sequences {
  readonly tokens: Tensor;
  readonly lengths: Tensor;
}

const CALLER = "tf.EditDistance";

function readSparse(name: string, positions: TensorLike, values: Tensor, sizes: Sizes): Sparse {
  const shape = checkShape(CALLER, readSizes(CALLER, `${name}Shape`, sizes));
  if (shape.length < 2)
    reject(CALLER, "shape-mismatch", `${name}Shape must have at least 2 sizes, but is ${shapeText(shape)}`);
  const indices = toIndex(CALLER, positions);
  const indicesShape = [values.type.shape[0], shape.length];
  if (values.ndim !== 1 || !mayMatch(indices.shape, indicesShape)) {
    const found = `but they are ${shapeText(values.shape)} and ${shapeText(indices.shape)}`;
    reject(CALLER, "shape-mismatch", `${name}Values must be [N] and ${name}Indices [N,${shape.length}], ${found}`);
  }
  return { name, indices: withShape(indices, indicesShape), values, shape };
}

/**
 * Packs the sequences into a matrix, with a row for each index in `outer` and a spare one, so that there is always a
 * row to read.
 */
function toSequences({ name, indices, values, shape }: Sparse, outer: Shape): Sequences {
  const [count] = values.type.shape;
  const rows = addDims(productOf(outer), 1);
  const width = minDim(count, shape[outer.length]);
  let row = filled([count], 0, "int32");
  for (const [axis, size] of outer.entries()) {
    const index = indices.get(":", axis);
    const inside = op("and", op("ge", index, 0), op("lt", index, size));
    assertThat(CALLER, inside, `${name}Indices must lie within the shapes, but do not along axis ${axis}`);
    row = op("add", op("mul", row, size), index);
  }
  const entry = iota([count], 0);
  const lengths = filled([rows], 0, "int32").at(row).add(1);
  const column = op("sub", entry, filled([rows], count, "int32").at(row).min(entry).get(row));
  assertThat(CALLER, op("lt", column, lengths.get(row)), `${name}Indices must be in row-major order`);
  assertThat(CALLER, op("lt", column, width), `A sequence is longer than the last size of ${name}Shape`);
  return { tokens: filled([rows, width], 0, values.dtype).at(row, column).set(values), lengths };
}

/**
 * Computes Levenshtein's table for all pairs at once, one line for each token of the hypotheses. Entry `j` of a line is
 * stored minus `j`. That makes an insertion free, so the insertions along a line are a running minimum.
 */
function levenshtein(hypothesis: Sequences, truth: Sequences): Tensor {
  const [rows, width] = truth.tokens.type.shape;
  const asColumn = (x: Tensor): Tensor => reshape(x, [rows, 1]);
  const nextLine = (line: Tensor, [token, position]: readonly Tensor[]): [Tensor, null] => {
    const deleted = op("add", line, 1);
    const matches = cast(op("eq", truth.tokens, asColumn(token)), "int32");
    const best = op("min", narrow(deleted, 1, 1, width), op("sub", narrow(line, 1, 0, width), matches));
    const next = cumulate("min", concatenate([narrow(deleted, 1, 0, 1), best], { axis: 1 }), 1);
    return [op("select", op("lt", position, asColumn(hypothesis.lengths)), next, line), null];
  };
  const steps = [hypothesis.tokens.T, iota([hypothesis.tokens.type.shape[1]], 0)];
  const [last] = scan(nextLine, filled([rows, addDims(width, 1)], 0, "int32"), steps);
  return op("add", last.get(iota([rows], 0), truth.lengths), truth.lengths);
}

/**
 * Returns the Levenshtein distance between the matching sequences of two sparse tensors, which run along their last
 * axes.
 */
export function EditDistance(
  hypothesisIndices: TensorLike,
  hypothesisValues: TensorLike,
  hypothesisShape: Sizes,
  truthIndices: TensorLike,
  truthValues: TensorLike,
  truthShape: Sizes,
  options?: EditDistanceOptions,
): Tensor {
  const { normalize = true } = checkOptions(CALLER, options, ["normalize"]);
  checkFlag(CALLER, "normalize", normalize);
  const values = ofOneDType(CALLER, [hypothesisValues, truthValues]);
  const hypothesis = readSparse("hypothesis", hypothesisIndices, values[0], hypothesisShape);
  const truth = readSparse("truth", truthIndices, values[1], truthShape);
  if (hypothesis.shape.length !== truth.shape.length) {
    const shapes = `${shapeText(hypothesis.shape)} and ${shapeText(truth.shape)}`;
    reject(CALLER, "shape-mismatch", `hypothesisShape and truthShape must have one rank, but are ${shapes}`);
  }
  const outer: Dim[] = truth.shape.slice(0, -1).map((size, axis) => maxDim(size, hypothesis.shape[axis]));
  const [guesses, truths] = [hypothesis, truth].map((sparse) => toSequences(sparse, outer));
  const [distance, length] = [levenshtein(guesses, truths), truths.lengths].map((perRow) =>
    cast(reshape(narrow(perRow, 0, 0, productOf(outer)), outer), "float32"),
  );
  if (!normalize) return distance;
  const endless = op("and", op("eq", length, 0), op("gt", distance, 0));
  return op("select", endless, Infinity, op("div", distance, op("max", length, 1)));
}
