import { toSize } from "../ir/dim.ts";
import { NUMBER_DTYPE } from "../ir/dtype.ts";
import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { inputNames, outputNames, signatureOf } from "../ir/signature.ts";
import { formatShape, type Shape, sameShape, type TensorType } from "../ir/types.ts";

/** For each parameter of a graph that holds state, the result that is its next value. */
export type Carries = ReadonlyMap<number, number>;

/** The axis of `shape` that is the named size `growing`, or -1. */
export const growingAxis = (shape: Shape, growing: string | undefined): number =>
  shape.findIndex((dim) => toSize(dim) === growing);

/** The positions of the names at or below `root`, by the rest of their paths. */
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

  /** Carries the subtree `from` into `to`. It gives false if the function lacks either. */
  add(from: string, to: string): boolean {
    let results = subtree(this.#outputs, from);
    // The fields of an object go by their keys alone, and "output" is all of them.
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
    const given = results[result].type;
    const wanted = parameters[parameter].type;
    const subject = `${name} cannot carry ${output} into ${input}`;
    if (this.carries.has(parameter) || [...this.carries.values()].includes(result)) {
      fail("invalid-option", `${subject}, as one of them is carried already. Name each output and input once.`);
    }
    if (wanted.dtype === NUMBER_DTYPE) {
      fail("dtype-mismatch", `${subject}, which is a number. Declare it as a tensor of ${typeText(given)}.`);
    }
    const axis = growingAxis(wanted.shape, this.#growing);
    const shape = given.shape.map((size, i) => (i === axis ? wanted.shape[i] : size));
    if (given.dtype !== wanted.dtype || !sameShape(shape, wanted.shape)) {
      fail(
        given.dtype === wanted.dtype ? "shape-mismatch" : "dtype-mismatch",
        `${subject}: the output is ${typeText(given)} and the input ${typeText(wanted)}. State must keep its type, but for the size that grow names.`,
      );
    }
    this.carries.set(parameter, result);
  }
}

/** The carries of each of `graphs`. An entry of `carry` holds for every function that has both its names. State may change along the named size `growing`. */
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
