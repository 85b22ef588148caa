import type {
  FunctionManifest,
  InputSlot,
  LogLayout,
  Size,
  SizeCondition,
  TensorSlot,
} from "../../runtime/manifest.ts";
import { dimsIn } from "../ir/attributes.ts";
import { type Condition, differenceOf, formatCondition } from "../ir/conditions.ts";
import { allBoundSizes, bindsSizes, isDataCondition, isDataFormula } from "../ir/data-sizes.ts";
import { type Dim, formulasOf, symbolsOf, toSize } from "../ir/dim.ts";
import { NUMBER_DTYPE } from "../ir/dtype.ts";
import type { Graph, Operation, Value } from "../ir/graph.ts";
import { fail, withoutFolders } from "../ir/location.ts";
import { addTo } from "../ir/maps.ts";
import { allOperations } from "../ir/operations.ts";
import { inputNames, outputNames, signatureOf } from "../ir/signature.ts";
import { loggedValues, usesLog } from "./routines/log.ts";

// Builds the manifest: the plain data that tells the runtime how to call a compiled function.

/**
 * Returns the inputs that the host must supply. A tensor parameter is one input. The host converts JavaScript numbers,
 * so a number is one input for each `convert` that reads it.
 */
export function inputSlotsOf(graph: Graph): { value: Value | undefined; slot: InputSlot }[] {
  const names = inputNames(signatureOf(graph));
  const results = new Set(graph.results);
  const converted = new Map<Value, Value[]>();
  for (const op of graph.operations)
    if (op.inputs[0]?.type.dtype === NUMBER_DTYPE) addTo(converted, op.inputs[0], op.results[0]);
  return graph.parameters.flatMap((parameter, leaf): ReturnType<typeof inputSlotsOf> => {
    const { dtype, shape } = parameter.type;
    const name = names[leaf];
    if (dtype !== NUMBER_DTYPE) return [{ value: parameter, slot: { name, leaf, dtype, shape: shape.map(toSize) } }];
    if (results.has(parameter)) {
      fail(
        "unsupported-dtype",
        `${name} is a JavaScript number, which can only be converted. For a float64, write f64[] tensor.`,
      );
    }
    return (converted.get(parameter) ?? [undefined]).map((value) => ({
      value,
      slot: { name, leaf, dtype: value?.type.dtype ?? "float32", shape: [], number: true },
    }));
  });
}

/**
 * Returns the sizes that are passed to the kernels of `graph`: named sizes, and size formulas in floats. Each name must
 * be an axis of some input, or a call could not determine it.
 */
export function sizeSymbolsOf(graph: Graph): Size[] {
  const axes = graph.parameters.flatMap((parameter) => parameter.type.shape);
  const inputSizes = new Set(axes.map(toSize).filter((size) => typeof size === "string"));
  const mentioned = new Set<Dim>([...axes, ...graph.conditions.flatMap(({ left, right }) => [left, right])]);
  for (const op of allOperations(graph)) for (const dim of dimsIn(op.attributes)) mentioned.add(dim);
  const bound = bindsSizes(graph) ? allBoundSizes(graph) : [];
  const undetermined = [...mentioned].flatMap(symbolsOf).find((name) => !inputSizes.has(name) && !bound.includes(name));
  if (undetermined !== undefined)
    fail("shape-mismatch", `The size ${undetermined} of ${graph.name} is not an axis of any of its inputs.`);
  const onEntry = [...mentioned].flatMap(formulasOf).filter((formula) => !isDataFormula(formula));
  const formulas = new Map(onEntry.map((formula) => [String(formula), formula]));
  return [...inputSizes, ...formulas.values()];
}

export const toSizeCondition = (condition: Condition): SizeCondition => ({
  size: differenceOf(condition),
  equal: condition.relation === "==",
  text: formatCondition(condition),
});

/** The conditions that are checked before a call. Those on data sizes are left to its stages. */
export const conditionsOf = (graph: Graph): SizeCondition[] =>
  graph.conditions.filter((condition) => !isDataCondition(condition)).map(toSizeCondition);

export function manifestOf(graph: Graph, checks: readonly Operation[], log?: LogLayout): FunctionManifest {
  const signature = signatureOf(graph);
  const names = outputNames(signature);
  return {
    name: graph.name,
    // The inputs of an imported model go by their own names, but a message must call the object of them something.
    signature: {
      ...signature,
      parameters: signature.parameters.map((own) => ({ ...own, name: own.name || "inputs" })),
    },
    inputs: inputSlotsOf(graph).map(({ slot }) => slot),
    outputs: graph.results.map(({ type }, i) => ({ name: names[i], dtype: type.dtype, shape: type.shape.map(toSize) })),
    symbols: sizeSymbolsOf(graph),
    conditions: conditionsOf(graph),
    checks: checks.map((op) => ({
      message: (op.attributes.message ?? op.attributes.label) as string,
      position: op.location?.position,
      ...(usesLog(op) && { values: loggedValues(op) }),
    })),
    ...(log && { log }),
  };
}

/** Kernels see a complex argument or result as pairs of float32. This restores the complex type in the manifest. */
export function withComplexSlots<M extends FunctionManifest>(manifest: M, { parameters, results }: Graph): M {
  const restore = <Slot extends TensorSlot>(slot: Slot, { type: { dtype } }: Value): Slot =>
    dtype === "complex64" ? { ...slot, dtype, shape: slot.shape.slice(0, -1) } : slot;
  return {
    ...manifest,
    inputs: manifest.inputs.map((slot) => restore(slot, parameters[slot.leaf])),
    outputs: manifest.outputs.map((slot, i) => restore(slot, results[i])),
  };
}

/** Returns `manifest` without the folders in its source positions, so that an artefact reveals no local paths. */
export const withoutSourceFolders = <M extends FunctionManifest>(manifest: M): M => ({
  ...manifest,
  timeLimit: manifest.timeLimit && {
    ...manifest.timeLimit,
    loops: manifest.timeLimit.loops.map((position) => position && withoutFolders(position)),
  },
  stages: manifest.stages?.map((stage) => ({ ...stage, position: stage.position && withoutFolders(stage.position) })),
  checks: manifest.checks.map(({ position, ...site }) => ({ ...site, position: position && withoutFolders(position) })),
});
