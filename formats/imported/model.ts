import type { Dim } from "../../compiler/ir/dim.ts";
import { fail, withSharedLocation } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { isPlainObject } from "../../library/core/arguments.ts";
import { isTypedArray } from "../../library/core/data.ts";
import { toTensor, tracedNumber } from "../../library/core/operands.ts";
import { Tensor, type TensorLike } from "../../library/core/tensor.ts";
import { declareInputs } from "../../library/transforms/jit-models.ts";
import { declareSeed } from "../../library/transforms/model-seeds.ts";
import type { ModelPort } from "../../runtime/manifest.ts";
import { markNonNegative, withSizeScope } from "./size-algebra.ts";

export type { ModelPort };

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

/** What a format's loader passes to `importedModel`. */
interface ModelParts extends Omit<ImportedModel, "call"> {
  /** The default values of the optional inputs. */
  readonly defaults?: ReadonlyMap<string, Tensor>;
  /** Whether a call that is not given `SEED_INPUT` must draw a new seed. */
  readonly needsFreshSeed?: boolean;
  /** Takes checked inputs and all the weights, and returns the outputs in order. */
  run(inputs: ReadonlyMap<string, Tensor>, weights: ReadonlyMap<string, Tensor>): readonly Tensor[];
}

/** The name for a dynamic size that the file leaves unnamed, such as `state_1` for axis 1 of `state`. */
export const sizeName = (tensor: string, axis: number): string => `${tensor.replace(/\W|^(?=\d)/g, "_")}_${axis}`;

/** Checks a loader's option `outputs`. */
export function checkOutputs(caller: string, outputs: unknown): void {
  if (outputs === undefined || (Array.isArray(outputs) && outputs.every((name) => typeof name === "string"))) return;
  fail("invalid-option", `The option outputs of ${caller} must be an array of names.`);
}

const MAX_LISTED = 12;

function formatNames(names: readonly string[]): string {
  if (names.length === 0) return "none";
  const quoted = names.slice(0, MAX_LISTED).map((name) => `"${name}"`);
  return quoted.join(", ") + (names.length > MAX_LISTED ? ", …" : "");
}

function checkNames(what: string, given: unknown, names: readonly string[]): void {
  if (!isPlainObject(given)) {
    fail("invalid-argument", `The model takes its ${what}s as an object, by name. They are ${formatNames(names)}.`);
  }
  const known = new Set(names);
  const unknownName = Object.keys(given as object).find((name) => !known.has(name));
  if (unknownName === undefined) return;
  fail("invalid-argument", `The model has no ${what} "${unknownName}". Its ${what}s are ${formatNames(names)}.`);
}

function checkTensor(what: string, { name, dtype, shape }: ModelPort, given: TensorLike): Tensor {
  const label = `The ${what} "${name}"`;
  const hasDType = (given instanceof Tensor && !tracedNumber(given)) || isTypedArray(given);
  const tensor = toTensor(label, given, hasDType ? undefined : dtype);
  if (tensor.dtype !== dtype) {
    fail("dtype-mismatch", `${label} must be ${dtype}, but it is ${tensor.dtype}. Convert it with astype.`);
  }
  const sizes: readonly Dim[] = tensor.type.shape;
  const contradicts = (size: number | string, axis: number) => typeof size === "number" && size !== sizes[axis];
  if (shape && (shape.length !== sizes.length || shape.some(contradicts))) {
    fail("shape-mismatch", `${label} must have the shape [${shape.join(", ")}], but it has ${formatShape(sizes)}.`);
  }
  sizes.forEach(markNonNegative);
  return tensor;
}

const defaultsByModel = new WeakMap<ImportedModel, ModelParts["defaults"]>();

/** The default values of the optional inputs of `model`. */
export const defaultsOf = (model: ImportedModel): ReadonlyMap<string, Tensor> =>
  defaultsByModel.get(model) ?? new Map();

/** Builds the public model, whose `call` checks its arguments and then calls `run`. */
export function importedModel({ inputs, outputs, weights, defaults, needsFreshSeed, run }: ModelParts): ImportedModel {
  const call: ImportedModel["call"] = (given, replaced = {}) => {
    checkNames("input", given, [...inputs.map(({ name }) => name), ...(defaults?.keys() ?? [])]);
    checkNames("weight", replaced, Object.keys(weights));
    const fed = new Map(defaults);
    for (const [name, { dtype }] of defaults ?? []) {
      if (Object.hasOwn(given, name)) {
        fed.set(name, checkTensor("input", { name, dtype, shape: undefined }, given[name]));
      }
    }
    for (const port of inputs) {
      if (!Object.hasOwn(given, port.name)) fail("invalid-argument", `The model needs the input "${port.name}".`);
      fed.set(port.name, checkTensor("input", port, given[port.name]));
    }
    const used = new Map(Object.entries(weights));
    for (const [name, value] of Object.entries(replaced)) {
      const { dtype, shape } = weights[name];
      used.set(name, checkTensor("weight", { name, dtype, shape }, value));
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

/** Runs the nodes of a model so that all their ops get the source location of the user's call. */
export const asOneCall = <T>(f: () => T): T => withSharedLocation(() => withSizeScope(f));
