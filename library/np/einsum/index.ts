import { type Dim, estimateDim } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, omit, pick } from "../../../compiler/ir/types.ts";
import { checkOptions, describe, isPlainObject } from "../../core/arguments.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { contract } from "../../lax/products/contract.ts";
import { inProductType, PRODUCT_OPTIONS, type ProductOptions } from "../../lax/products/options.ts";
import { combine, reduce, toWorkingDType } from "../../primitives/reduce.ts";
import { broadcast, mayEqual, reshape, transpose } from "../../primitives/views.ts";
import { diagonal } from "../shapes/diagonals.ts";
import { contractionOrder } from "./order.ts";
import {
  CALLER,
  type Label,
  parseSubscripts,
  readLabelList,
  resolveSubscripts,
  type Subscripts,
} from "./subscripts.ts";

export interface EinsumOptions extends ProductOptions {
  /**
   * The order of the contractions. "auto", the default, finds the cheapest order for up to 8 operands, and "optimal"
   * (or true) for up to 12. Beyond that both use "greedy". With false it is left to right. A list of pairs is a path,
   * as in NumPy.
   */
  readonly optimize?: "auto" | "optimal" | "greedy" | boolean | readonly (readonly number[] | "einsum_path")[];
}

/**
 * The operands. In NumPy's interleaved form, each operand is followed by a list of its labels, and the result's labels
 * may come last.
 */
export type EinsumArguments =
  | (TensorLike | readonly (number | "...")[])[]
  | [...operands: (TensorLike | readonly (number | "...")[])[], options: EinsumOptions | undefined];

/** A tensor with a label for each axis. */
interface LabelledTensor {
  readonly value: Tensor;
  readonly labels: readonly Label[];
}

const axesNamed = ({ labels }: LabelledTensor, names: readonly Label[]): number[] =>
  names.map((name) => labels.indexOf(name));

function labelSizes(terms: readonly LabelledTensor[]): Map<Label, Dim> {
  const sizes = new Map<Label, Dim>();
  for (const [operand, { value, labels }] of terms.entries()) {
    for (const [axis, label] of labels.entries()) {
      const size = value.type.shape[axis];
      const known = sizes.get(label) ?? 1;
      if (size !== 1 && known !== 1 && !mayEqual(size, known)) {
        const place = `axis ${axis} of operand ${operand}`;
        fail(
          "shape-mismatch",
          `${CALLER} got the size ${known} for the label ${describe(label)}, and then ${size} in ${place}.`,
        );
      }
      if (known === 1 || (size !== 1 && typeof size === "number")) sizes.set(label, size);
    }
  }
  return sizes;
}

/** Removes the axes of size 1 that broadcast, and takes a diagonal for each label that `term` repeats. */
function simplify(term: LabelledTensor, sizes: ReadonlyMap<Label, Dim>): LabelledTensor {
  const { shape } = term.value.type;
  // An axis of size 1 that meets an empty axis is broadcast to size 0. Otherwise an infinity in it would multiply the
  // empty sum.
  const isKept = (size: Dim | undefined): boolean => size === 1 || size === 0;
  const stretched = axesOf(shape).filter((axis) => shape[axis] === 1 && !isKept(sizes.get(term.labels[axis])));
  let labels = omit(term.labels, stretched);
  // For symbolic sizes, this broadcast adds the condition that all axes with one label agree.
  let value = broadcast(
    reshape(term.value, omit(shape, stretched)),
    labels.map((label) => sizes.get(label) as Dim),
  );
  for (const label of [...labels]) {
    const axis1 = labels.indexOf(label);
    const axis2 = labels.lastIndexOf(label);
    if (axis1 === axis2) continue;
    value = diagonal(value, { axis1, axis2 });
    labels = [...omit(labels, [axis1, axis2]), label];
  }
  return { value, labels };
}

function sumAllBut({ value, labels }: LabelledTensor, needed: readonly Label[]): LabelledTensor {
  const axes = axesOf(value.shape).filter((axis) => !needed.includes(labels[axis]));
  return { value: reduce("sum", value, axes), labels: omit(labels, axes) };
}

/** Transposes `term` into the order of `labels`, and adds an axis of size 1 for each label that it lacks. */
function arrange(term: LabelledTensor, labels: readonly Label[]): Tensor {
  const axes = axesNamed(term, labels);
  const order = axes.filter((axis) => axis >= 0);
  const shape = pick(term.value.shape, axes).map((size) => size ?? 1);
  return reshape(transpose(term.value, order), shape);
}

/** Returns the product of two terms, summed over the labels that are not `needed`. */
function multiply(left: LabelledTensor, right: LabelledTensor, needed: readonly Label[]): LabelledTensor {
  const a = sumAllBut(left, [...needed, ...right.labels]);
  const b = sumAllBut(right, [...needed, ...left.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const batch = shared.filter((label) => needed.includes(label));
  const summed = shared.filter((label) => !needed.includes(label));
  if (summed.length === 0) {
    const labels = [...new Set([...a.labels, ...b.labels])];
    return { value: combine("prod", arrange(a, labels), arrange(b, labels)), labels };
  }
  const pairs = (names: readonly Label[]) => [axesNamed(a, names), axesNamed(b, names)] as const;
  return {
    value: contract(CALLER, a.value, b.value, pairs(summed), pairs(batch)),
    labels: [...batch, ...[...a.labels, ...b.labels].filter((label) => !shared.includes(label))],
  };
}

function evaluate(subscripts: Subscripts, operands: readonly Tensor[], optimize: unknown): Tensor {
  const ranks = operands.map(({ ndim }) => ndim);
  const { inputs, output } = resolveSubscripts(subscripts, ranks);
  const given = operands.map((value, i) => ({ value, labels: inputs[i] }));
  const sizes = labelSizes(given);
  const terms = given.map((term) => simplify(term, sizes));
  const sizeOf = (label: Label): number => estimateDim(sizes.get(label) as Dim);
  const waiting = new Set(terms);
  for (const [i, j] of contractionOrder({ inputs: terms.map(({ labels }) => labels), output, sizeOf }, optimize)) {
    waiting.delete(terms[i]);
    waiting.delete(terms[j]);
    const product = multiply(terms[i], terms[j], [...output, ...[...waiting].flatMap(({ labels }) => labels)]);
    terms.push(product);
    waiting.add(product);
  }
  return arrange(sumAllBut(terms[terms.length - 1], output), output);
}

/** Returns the subscripts and the operands, from either form of the arguments. */
function readArguments(args: readonly unknown[]): [Subscripts, unknown[]] {
  if (typeof args[0] === "string") return [parseSubscripts(args[0]), args.slice(1)];
  const paired = args.slice(0, args.length - (args.length % 2));
  const inputs = paired.filter((_, i) => i % 2 === 1).map(readLabelList);
  const output = paired.length > 0 && paired.length < args.length ? readLabelList(args.at(-1)) : undefined;
  return [{ inputs, output }, paired.filter((_, i) => i % 2 === 0)];
}

/**
 * Einstein summation: multiplies the operands and sums over the labels that the result lacks. `"ij,jk->ik"` is a matrix
 * product.
 */
export function einsum(subscripts: string | TensorLike, ...rest: EinsumArguments): Tensor {
  const hasOptions = isPlainObject(rest.at(-1)) || rest.at(-1) === undefined;
  const options = hasOptions ? (rest.at(-1) as EinsumOptions) : undefined;
  const { optimize = "auto", ...settings } = checkOptions(CALLER, options, ["optimize", ...PRODUCT_OPTIONS]);
  const [parsed, operands] = readArguments([subscripts, ...(hasOptions ? rest.slice(0, -1) : rest)]);
  if (operands.length === 0)
    fail("invalid-argument", `${CALLER} needs subscripts such as "ij,jk->ik", and then the operands.`);
  return inProductType(CALLER, operands as TensorLike[], settings, (...factors) =>
    cast(evaluate(parsed, factors.map(toWorkingDType), optimize), factors[0].dtype),
  );
}
