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
   * The order of the products. "auto", the default, is the cheapest for up to 8 operands and "optimal" (or true) for up
   * to 12; beyond that they are "greedy". With false it is left to right. A list of pairs is a path, as in NumPy.
   */
  readonly optimize?: "auto" | "optimal" | "greedy" | boolean | readonly (readonly number[] | "einsum_path")[];
}

/** Operands, or in the form with lists, each operand followed by its labels, and then perhaps those of the result. */
export type EinsumArguments =
  | (TensorLike | readonly (number | "...")[])[]
  | [...operands: (TensorLike | readonly (number | "...")[])[], options: EinsumOptions | undefined];

/** A tensor with a label for each axis. */
interface Term {
  readonly value: Tensor;
  readonly labels: readonly Label[];
}

const axesNamed = ({ labels }: Term, names: readonly Label[]): number[] => names.map((name) => labels.indexOf(name));

function labelSizes(terms: readonly Term[]): Map<Label, Dim> {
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

/** `term` without the axes of size 1 that broadcast, and with a diagonal for each label that it repeats. */
function simplify(term: Term, sizes: ReadonlyMap<Label, Dim>): Term {
  const { shape } = term.value.type;
  // An axis that meets an empty one is emptied, so that an infinity in it does not multiply the empty sum.
  const isKept = (size: Dim | undefined): boolean => size === 1 || size === 0;
  const stretched = axesOf(shape).filter((axis) => shape[axis] === 1 && !isKept(sizes.get(term.labels[axis])));
  let labels = omit(term.labels, stretched);
  // For symbolic sizes, this makes it a condition that the axes of one label agree.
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

function sumAllBut({ value, labels }: Term, needed: readonly Label[]): Term {
  const axes = axesOf(value.shape).filter((axis) => !needed.includes(labels[axis]));
  return { value: reduce("sum", value, axes), labels: omit(labels, axes) };
}

/** The value of `term` with its axes in the order of `labels`, and one of size 1 for each that it lacks. */
function arrange(term: Term, labels: readonly Label[]): Tensor {
  const axes = axesNamed(term, labels);
  const ordered = transpose(
    term.value,
    axes.filter((axis) => axis >= 0),
  );
  return reshape(
    ordered,
    pick(term.value.shape, axes).map((size) => size ?? 1),
  );
}

/** The product of two terms, summed over the labels that are not `needed`. */
function multiply(left: Term, right: Term, needed: readonly Label[]): Term {
  const a = sumAllBut(left, [...needed, ...right.labels]);
  const b = sumAllBut(right, [...needed, ...left.labels]);
  const shared = a.labels.filter((label) => b.labels.includes(label));
  const [batch, summed] = [true, false].map((kept) => shared.filter((label) => needed.includes(label) === kept));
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
  const { inputs, output } = resolveSubscripts(
    subscripts,
    operands.map(({ ndim }) => ndim),
  );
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

/** The subscripts and the operands, from either form of the arguments. */
function readArguments(args: readonly unknown[]): [Subscripts, unknown[]] {
  if (typeof args[0] === "string") return [parseSubscripts(args[0]), args.slice(1)];
  const paired = args.slice(0, args.length - (args.length % 2));
  const inputs = paired.filter((_, i) => i % 2 === 1).map(readLabelList);
  const output = paired.length > 0 && paired.length < args.length ? readLabelList(args.at(-1)) : undefined;
  return [{ inputs, output }, paired.filter((_, i) => i % 2 === 0)];
}

/** Sums products of the operands over the labels that the result lacks, as `"ij,jk->ik"` does for a matrix product. */
export function einsum(subscripts: string | TensorLike, ...rest: EinsumArguments): Tensor {
  const named = isPlainObject(rest.at(-1)) || rest.at(-1) === undefined;
  const options = named ? (rest.at(-1) as EinsumOptions) : undefined;
  const { optimize = "auto", ...settings } = checkOptions(CALLER, options, ["optimize", ...PRODUCT_OPTIONS]);
  const [parsed, operands] = readArguments([subscripts, ...(named ? rest.slice(0, -1) : rest)]);
  if (operands.length === 0)
    fail("invalid-argument", `${CALLER} needs subscripts such as "ij,jk->ik", and then the operands.`);
  return inProductType(CALLER, operands as TensorLike[], settings, (...factors) =>
    cast(evaluate(parsed, factors.map(toWorkingDType), optimize), factors[0].dtype),
  );
}
