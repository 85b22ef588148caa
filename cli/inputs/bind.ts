import { substituteDim, symbolsOf, toSize } from "../../compiler/ir/dim.ts";
import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph, Value } from "../../compiler/ir/graph.ts";
import { inputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { formatShape, isStatic, sameShape, type TensorType } from "../../compiler/ir/types.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import { freshSeed, SEED_INPUT } from "../../runtime/seed.ts";
import { SizeBindings } from "../../runtime/sizes.ts";
import type { InputArray } from "../arrays/array-file.ts";
import { refuse } from "../report.ts";
import { convertInput, convertWithNotes, describeActual } from "./convert.ts";

interface BoundInput {
  readonly name: string;
  readonly parameter: Value;
  readonly input: InputArray;
}

const describeType = ({ dtype, shape }: TensorType): string =>
  dtype === NUMBER_DTYPE ? "a number" : dtype + formatShape(shape);

const seedInput = (): InputArray => ({ dtype: "int32", shape: [], data: freshSeed() });

function matchByName(graph: Graph, named: ReadonlyMap<string, InputArray>): BoundInput[] {
  const names = inputNames(signatureOf(graph));
  const given = new Map([[SEED_INPUT, seedInput()], ...named]);
  const missing = graph.parameters.flatMap(({ type }, i) => {
    const value = type.dtype === NUMBER_DTYPE ? "NUMBER" : `FILE.npy (${describeType(type)})`;
    return given.has(names[i]) ? [] : [`--input ${names[i]}=${value}`];
  });
  if (missing.length > 0) refuse("usage", `${graph.name} needs ${missing.join(", ")}.`);
  return graph.parameters.map((parameter, i) => ({
    name: names[i],
    parameter,
    input: given.get(names[i]) as InputArray,
  }));
}

/** Infers the named sizes from the shapes of the inputs, and checks every shape. The first input with a size sets it. */
function inferSizes(args: readonly BoundInput[]): Map<string, number> {
  const bindings = new SizeBindings();
  const { sizes } = bindings;
  for (const { name, parameter, input } of args) bindings.bind(name, parameter.type.shape.map(toSize), input.shape);
  const mismatch = ({ name, parameter: { type }, input }: BoundInput): never => {
    const origins = [...new Set(type.shape.flatMap(symbolsOf))].flatMap((symbol) => {
      const origin = bindings.origins.get(symbol);
      return origin && origin !== name ? [` with ${symbol} = ${sizes.get(symbol)} (from ${origin})`] : [];
    });
    return refuse(
      "shape-mismatch",
      `The input ${name} must be ${describeType(type)}${origins}, but ${describeActual(input)}.`,
    );
  };
  const misranked = args.find(({ parameter, input }) => parameter.type.shape.length !== input.shape.length);
  if (misranked) mismatch(misranked);
  for (const argument of args) {
    const shape = argument.parameter.type.shape.map((dim) => substituteDim(dim, (symbol) => sizes.get(symbol)));
    if (!isStatic(shape)) {
      const [open] = shape.flatMap(symbolsOf);
      refuse("usage", `No input has an axis of exactly the size ${open}. Give it with --dim ${open}=SIZE.`);
    }
    if (!sameShape(shape, argument.input.shape)) mismatch(argument);
  }
  return sizes;
}

function toValue({ name, parameter, input }: BoundInput): Tensor | number {
  const { dtype } = parameter.type;
  return dtype === NUMBER_DTYPE
    ? convertInput(name, input, "float64")[0]
    : tensorOf(convertWithNotes(name, input, dtype));
}

/** The inputs in the order and dtypes of the parameters of `graph`, and the named sizes that they determine. */
export function bindInputs(graph: Graph, given: ReadonlyMap<string, InputArray>) {
  const args = matchByName(graph, given);
  const sizes = inferSizes(args);
  return { inputs: args.map(toValue), sizes };
}

/** Infers named sizes from `given`, which may be only some of the inputs of `graph`. */
export function sizesGivenBy(graph: Graph, given: ReadonlyMap<string, InputArray>): Map<string, number> {
  const args = inputNames(signatureOf(graph)).flatMap((name, i) => {
    const input = given.get(name);
    return input ? { name, parameter: graph.parameters[i], input } : [];
  });
  return inferSizes(args);
}
