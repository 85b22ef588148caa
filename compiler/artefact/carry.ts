import { toSize } from "../ir/dim.ts";
import { NUMBER_DTYPE } from "../ir/dtype.ts";
import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { inputNames, outputNames, signatureOf } from "../ir/signature.ts";
import { formatShape, type Shape, sameShape, type TensorType } from "../ir/types.ts";

// Resolves the option `carry`. `{ "hidden": "state.h" }` makes the output `hidden` of each run the input `state.h` of
// the next.

/** For each parameter of a graph that holds state, the result that is its next value. */
export type Carries = ReadonlyMap<number, number>;

/** The axis of `shape` that is the named size `growing`, or -1. */
export const growingAxis = (shape: Shape, growing: string | undefined): number =>
  shape.findIndex((dim) => toSize(dim) === growing);

/** The index of each name at or below the path `root`, keyed by the rest of its path. */
const subtree = (names: readonly string[], root: string): Map<string, number> =>
  new Map(names.flatMap((name, i) => (`${name}.`.startsWith(`${root}.`) ? [[name.slice(root.length), i]] : [])));

const typeText = ({ dtype, shape }: TensorType): string => dtype + formatShape(shape);

/** The carries of one function, as they are added. */
class FunctionCarries {
  readonly carries = new Map<number, number>();
  readonly #graph: Graph;
  readonly #inputs: readonly string[];
  readonly #outputs: readonly string[];
  readonly #growing: string | undefined;

  constructor(graph: Graph, growing: string | undefined) {
    this.#growing = growing;
    this.#graph = graph;
    this.#inputs = inputNames(signatureOf(graph));
    this.#outputs = outputNames(signatureOf(graph));
  }

  get listing(): string {
    return `${this.#graph.name} has the outputs {${this.#outputs.join(", ")}} and the inputs {${this.#inputs.join(", ")}}.`;
  }

  /** Carries the outputs under `from` into the inputs under `to`. Returns false if the function lacks either. */
  add(from: string, to: string): boolean {
    let results = subtree(this.#outputs, from);
    // The fields of a returned object are named by their keys alone, so "output" stands for the whole object.
    if (results.size === 0 && from === "output") results = new Map(this.#outputs.map((name, i) => [`.${name}`, i]));
    const parameters = subtree(this.#inputs, to);
    if (results.size === 0 || parameters.size === 0) return false;

    const paths = (root: string, leaves: Map<string, number>) =>
      [...leaves.keys()].map((rest) => root + rest).join(", ");
    if (results.size !== parameters.size || [...results.keys()].some((rest) => !parameters.has(rest))) {
      const sides = `{${paths(from, results)}} against {${paths(to, parameters)}}`;
      fail("tree-mismatch", `${this.#graph.name} cannot carry ${from} into ${to}, as they nest differently: ${sides}.`);
    }
    for (const [rest, result] of results) this.#addLeaf(result, parameters.get(rest) as number);
    return true;
  }

  #addLeaf(result: number, parameter: number): void {
    const { name, results, parameters } = this.#graph;
    const output = this.#outputs[result];
    const input = this.#inputs[parameter];
    const outputType = results[result].type;
    const inputType = parameters[parameter].type;
    const subject = `${name} cannot carry ${output} into ${input}`;
    if (this.carries.has(parameter) || [...this.carries.values()].includes(result)) {
      fail("invalid-option", `${subject}, as one of them is carried already. Name each output and input once.`);
    }
    if (inputType.dtype === NUMBER_DTYPE) {
      fail("dtype-mismatch", `${subject}, which is a number. Declare it as a tensor of ${typeText(outputType)}.`);
    }
    const axis = growingAxis(inputType.shape, this.#growing);
    const shape = outputType.shape.map((size, i) => (i === axis ? inputType.shape[i] : size));
    if (outputType.dtype !== inputType.dtype || !sameShape(shape, inputType.shape)) {
      fail(
        outputType.dtype === inputType.dtype ? "shape-mismatch" : "dtype-mismatch",
        `${subject}: the output is ${typeText(outputType)} and the input ${typeText(inputType)}. State must keep its type, but for the size that grow names.`,
      );
    }
    this.carries.set(parameter, result);
  }
}

/**
 * Returns the carries of each graph. An entry of `carry` applies to every function that has both of its names. State
 * must keep its type, except along the named size `growing`.
 */
export function resolveCarries(
  graphs: readonly Graph[],
  carry: Readonly<Record<string, string>>,
  growing?: string,
): Carries[] {
  const functions = graphs.map((graph) => new FunctionCarries(graph, growing));
  for (const [from, to] of Object.entries(carry)) {
    if (functions.filter((each) => each.add(from, to)).length > 0) continue;
    const listings = functions.map(({ listing }) => listing).join(" ");
    fail("invalid-option", `No function has an output "${from}" and an input "${to}" to carry it into. ${listings}`);
  }
  return functions.map(({ carries }) => carries);
}
