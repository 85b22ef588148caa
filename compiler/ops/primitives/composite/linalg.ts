import type { Attributes } from "../../../ir/attributes.ts";
import type { Dim } from "../../../ir/dim.ts";
import type { Operation } from "../../../ir/graph.ts";
import { sameShape, sizeOf } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import { mergeByMask } from "../../masks.ts";
import type { BatchInput, Tangent, TransposeInput } from "../../primitive.ts";
import { allBatched, shiftAxes } from "../../rules/batching.ts";
import { refuseNonlinear } from "../../rules/linearity.ts";
import { transposedCall } from "../custom/calls.ts";

// The composites of linear algebra. Their bodies are loops of whole-matrix steps, which any target can run, and wasm
// has dedicated kernels for them. Every operand and result is a stack of matrices.

/**
 * The matrix shapes of the operands and results, with one letter for each axis: `nk` is an n × k matrix. Capitals mark
 * an int32 matrix, and the results after a `?` are optional.
 */
const SIGNATURES = {
  "linalg.cholesky": "nn -> nn",
  "linalg.lu": "mn -> mn M1 I1",
  "linalg.triangular_solve": "nn nk -> nk",
  "linalg.householder": "mn -> mn k1",
  "linalg.householder_product": "mn k1 -> mw",
  "linalg.eigh": "nn -> n1 ? nn",
  "linalg.svd": "mn -> k1 ? mu nv",
};

export type LinalgName = keyof typeof SIGNATURES;

export const isLinalgName = (name: unknown): name is LinalgName => Object.hasOwn(SIGNATURES, name as string);

/** The attributes of `linalg.triangular_solve`, which reads the lower triangle of its first operand. */
export type SolveForm = {
  readonly unitDiagonal: boolean;
  /** Whether it solves with the transpose of that triangle. */
  readonly transposed: boolean;
  /** The axes of the result's batch that the triangle has. It is shared along the others, and where its size is 1. */
  readonly batchAxes: readonly number[];
};

export const solveFormOf = (attributes: Attributes): SolveForm => attributes as SolveForm;

const isSolve = ({ name }: Attributes): boolean => name === "linalg.triangular_solve";

/**
 * Whether `op` is one of these composites, on real matrices that are not empty. The types are checked too, because IR
 * text can give such a name to any body.
 */
export function isRealLinalg(op: Pick<Operation, "kind" | "attributes" | "inputs" | "results">): boolean {
  const { kind, attributes, inputs, results } = op;
  if (kind !== "composite" || !isLinalgName(attributes.name)) return false;
  const [operandForms, resultForms, optional = []] = SIGNATURES[attributes.name]
    .split(/ -> | \? /)
    .map((part) => part.split(" "));
  const allForms = [...operandForms, ...resultForms, ...(results.length > resultForms.length ? optional : [])];
  if (inputs.length !== operandForms.length || allForms.length !== inputs.length + results.length) return false;
  const { dtype } = inputs[0].type;
  const batch = results[0].type.shape.slice(0, -2);
  const sizes = new Map<string, Dim>(Object.entries({ 1: 1, i: 1 }));
  /** Binds `letter` to `size` on first use, and afterwards checks that the two agree. */
  const fits = (letter: string, size: Dim): boolean => {
    if (!sizes.has(letter)) sizes.set(letter, size);
    return sizes.get(letter) === size;
  };
  const fitsBatch = (own: readonly Dim[], i: number): boolean => {
    if (i > 0 || !isSolve(attributes)) return sameShape(own, batch);
    const { batchAxes } = solveFormOf(attributes);
    return batchAxes?.length === own.length && own.every((size, j) => size === 1 || size === batch[batchAxes[j]]);
  };
  return (
    (dtype === "float32" || dtype === "float64") &&
    [...inputs, ...results].every(({ type }, i) => {
      const letters = allForms[i].toLowerCase();
      if (type.dtype !== (letters === allForms[i] ? dtype : "int32") || type.shape.length < 2) return false;
      const matches = type.shape.slice(-2).every((size, axis) => fits(letters[axis], size));
      return matches && sizeOf(type) !== 0 && fitsBatch(type.shape.slice(0, -2), i);
    })
  );
}

/** The batch becomes one more axis of the stack. A triangle that all examples share is not repeated. */
export function batchLinalg(b: Emitter, op: BatchInput<{ name: string }>) {
  const { attributes, regions, size, transforms } = op;
  const sharesTriangle = isSolve(attributes) && !op.batched[0];
  const flags = op.inputs.map((_, i) => i > 0 || !sharesTriangle);
  const inputs = allBatched(b, { ...op, batched: op.batched.map((own, i) => own || !flags[i]) });
  const everything = regions[0].results.map(() => true);
  const { graph } = transforms.batch(regions[0], flags, size, everything);
  const solveAttributes = isSolve(attributes) && {
    batchAxes: [...(sharesTriangle ? [] : [0]), ...shiftAxes(solveFormOf(attributes).batchAxes ?? [])],
  };
  return { outputs: b.emit("composite", inputs, { ...attributes, ...solveAttributes }, [graph]), batched: everything };
}

/**
 * A solve is linear in its right side, and its transpose solves with the transposed triangle. No other composite is
 * linear.
 */
export function transposeComposite(b: Emitter, op: TransposeInput<{ name: string }>): Tangent[] {
  const { attributes } = op;
  if (!isSolve(attributes) || !op.inputs[0]) return refuseNonlinear("composite", b.origin.location);
  const { body, inputs, linear } = transposedCall(op);
  const transposed = !solveFormOf(attributes).transposed;
  return mergeByMask(linear, b.emit("composite", inputs, { ...attributes, transposed }, [body]));
}
