import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { atOneCallSite, fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { isPlainObject } from "../../library/core/arguments.ts";
import { isTypedArray } from "../../library/core/data.ts";
import { toTensor, tracedNumber } from "../../library/core/operands.ts";
import { Tensor, type TensorLike } from "../../library/core/tensor.ts";
import { declareInputs } from "../../library/transforms/jit-models.ts";
import { declareSeed } from "../../library/transforms/model-seeds.ts";
import { noteNatural, withOwnSizes } from "./size-algebra.ts";

/** An input or an output of an imported model. */
export interface ModelPort {
  readonly name: string;
  readonly dtype: DType;
  /** A string is a named size. It is `undefined` where the file does not even give the rank. */
  readonly shape: readonly (number | string)[] | undefined;
}

/** A model from another framework's file. */
export interface ImportedModel {
  readonly inputs: readonly ModelPort[];
  readonly outputs: readonly ModelPort[];
  /** Its float parameters, by name. */
  readonly weights: Readonly<Record<string, Tensor>>;
  /** Runs or traces the model. `weights` takes the place of some or all of its own. */
  readonly call: (
    inputs: Readonly<Record<string, TensorLike>>,
    weights?: Readonly<Record<string, Tensor>>,
  ) => Record<string, Tensor>;
}

/** What a format's loader knows of a model. */
export interface ModelParts extends Omit<ImportedModel, "call"> {
  /** The values of the inputs that may be left out. */
  readonly defaults?: ReadonlyMap<string, Tensor>;
  /** Set where each call needs a new `SEED_INPUT`, unless it is given one. */
  readonly needsFreshSeed?: boolean;
  /** Takes checked inputs and all the weights, and gives the outputs in order. */
  run(inputs: ReadonlyMap<string, Tensor>, weights: ReadonlyMap<string, Tensor>): readonly Tensor[];
}

/** What a size that the file leaves without a name is called: after its tensor and axis. */
export const sizeName = (tensor: string, axis: number): string => `${tensor.replace(/\W|^(?=\d)/g, "_")}_${axis}`;

/** Checks a loader's option `outputs`. */
export function checkOutputs(caller: string, outputs: unknown): void {
  if (outputs === undefined || (Array.isArray(outputs) && outputs.every((name) => typeof name === "string"))) return;
  fail("invalid-option", `The option outputs of ${caller} must be an array of names.`);
}

const MOST_LISTED = 12;

const listed = (names: readonly string[]): string =>
  names
    .slice(0, MOST_LISTED)
    .map((name) => `"${name}"`)
    .join(", ") + (names.length > MOST_LISTED ? ", …" : "") || "none";

function checkNames(what: string, given: unknown, names: readonly string[]): void {
  if (!isPlainObject(given)) {
    fail("invalid-argument", `The model takes its ${what}s as an object, by name. They are ${listed(names)}.`);
  }
  const known = new Set(names);
  const stranger = Object.keys(given as object).find((name) => !known.has(name));
  if (stranger === undefined) return;
  fail("invalid-argument", `The model has no ${what} "${stranger}". Its ${what}s are ${listed(names)}.`);
}

function checked(what: string, { name, dtype, shape }: ModelPort, given: TensorLike): Tensor {
  const label = `The ${what} "${name}"`;
  const hasDType = (given instanceof Tensor && !tracedNumber(given)) || isTypedArray(given);
  const tensor = toTensor(label, given, hasDType ? undefined : dtype);
  if (tensor.dtype !== dtype) {
    fail("dtype-mismatch", `${label} must be ${dtype}, but it is ${tensor.dtype}. Convert it with astype.`);
  }
  const sizes: readonly Dim[] = tensor.type.shape;
  if (
    shape &&
    (shape.length !== sizes.length || shape.some((size, i) => typeof size === "number" && size !== sizes[i]))
  ) {
    fail("shape-mismatch", `${label} must have the shape [${shape.join(", ")}], but it has ${formatShape(sizes)}.`);
  }
  sizes.forEach(noteNatural);
  return tensor;
}

const defaultsByModel = new WeakMap<ImportedModel, ModelParts["defaults"]>();

/** The values of the inputs of `model` that may be left out. */
export const defaultsOf = (model: ImportedModel): ReadonlyMap<string, Tensor> =>
  defaultsByModel.get(model) ?? new Map();

/** The model of `parts`, whose `call` checks its arguments. */
export function importedModel({ inputs, outputs, weights, defaults, needsFreshSeed, run }: ModelParts): ImportedModel {
  const call: ImportedModel["call"] = (given, replaced = {}) => {
    checkNames("input", given, [...inputs.map(({ name }) => name), ...(defaults?.keys() ?? [])]);
    checkNames("weight", replaced, Object.keys(weights));
    const fed = new Map(defaults);
    for (const [name, { dtype }] of defaults ?? []) {
      if (Object.hasOwn(given, name)) fed.set(name, checked("input", { name, dtype, shape: undefined }, given[name]));
    }
    for (const port of inputs) {
      if (!Object.hasOwn(given, port.name)) fail("invalid-argument", `The model needs the input "${port.name}".`);
      fed.set(port.name, checked("input", port, given[port.name]));
    }
    const used = new Map(Object.entries(weights));
    for (const [name, value] of Object.entries(replaced)) {
      const { dtype, shape } = weights[name];
      used.set(name, checked("weight", { name, dtype, shape }, value));
    }
    const results = run(fed, used);
    return Object.fromEntries(outputs.map(({ name }, i) => [name, results[i]]));
  };
  const model: ImportedModel = {
    inputs,
    outputs,
    weights,
    call: (given, replaced) => asOneCall(() => call(given, replaced)),
  };
  defaultsByModel.set(model, defaults);
  declareInputs(model.call, inputs);
  if (needsFreshSeed) declareSeed(model.call);
  return model;
}

/** Runs the nodes of a model, as one line of the user's code. */
export const asOneCall = <T>(f: () => T): T => atOneCallSite(() => withOwnSizes(f));
