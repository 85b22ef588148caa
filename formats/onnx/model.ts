import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { np } from "../../library/namespaces.ts";
import { SEED_INPUT } from "../../runtime/seed.ts";
import { refuseImpostor } from "../bytes/impostors.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import { checkInlining } from "../imported/inlining.ts";
import { type ImportedModel, importedModel, type ModelPort } from "../imported/model.ts";
import { refuseMissingOps } from "../imported/nodes.ts";
import { tracedTypes } from "../imported/outputs.ts";
import type { GraphProto, NodeProto } from "../schemas/onnx/onnx_pb.ts";
import { checkAttributes, checkOpset } from "./check-node.ts";
import { checkPackedUses } from "./check-packed.ts";
import { Environment } from "./environment.ts";
import type { ExternalFiles } from "./external.ts";
import { allSteps, type Body, bodyOf, functionKey, opKey, opsetsOf } from "./graph.ts";
import { OPS } from "./ops/index.ts";
import type { OpRecord } from "./ops/record.ts";
import { packingOf } from "./packed.ts";
import { portOf } from "./ports.ts";
import { RandomKeys } from "./random-keys.ts";
import { runBody } from "./run.ts";
import { markUint64 } from "./uint64.ts";
import { asTensor } from "./values.ts";
import { constantsOf } from "./weights.ts";
import { readModel } from "./wire.ts";

const LATEST_OPSET = Math.max(...Array.from(OPS.values(), ({ opsets: [, last] }) => last));

/** A file whose graph has been checked, and whose weights are yet to be decoded. */
export interface OnnxFile {
  /** The type of each node in the file, those of subgraphs and functions too. */
  ops(): string[];
  /** Throws if the model needs ops, opsets or attributes that are not supported. */
  checkOps(): void;
  model(): ImportedModel;
}

const opsIn = (nodes: readonly NodeProto[]): string[] =>
  nodes.flatMap(({ domain, opType, attribute }) => [
    opKey(domain, opType),
    ...attribute.flatMap(({ g }) => opsIn(g?.node ?? [])),
  ]);

function modelOf(graph: GraphProto, main: Body, prune: boolean): ImportedModel {
  const used = new Set([...main.steps.flatMap(({ reads }) => reads), ...main.outputs]);
  const inputs = graph.input
    .filter((_, i) => !main.inputs[i].stored && (!prune || used.has(main.inputs[i])))
    .map((info) => portOf(info, "input") ?? fail("invalid-model", `The input "${info.name}" has no type.`));
  const infos = new Map([...graph.valueInfo, ...graph.output].map((info) => [info.name, info]));
  const declared = main.outputs.map(({ name }) => {
    const info = infos.get(name);
    return info && portOf(info, "output");
  });

  const constants = constantsOf(main);
  checkPackedUses(main, constants.values);
  markUint64(main, constants.values);
  const weights = new Map(
    Array.from(constants.weights, ([name, slot]) => [name, constants.values.get(slot) as Tensor]),
  );
  // An initializer that is listed among the inputs is that input's default.
  const optional = main.inputs.filter(
    (slot) => constants.values.has(slot) && !slot.isUint64 && !packingOf(constants.values.get(slot)),
  );
  const defaults = new Map(optional.map((slot) => [slot.name, constants.values.get(slot) as Tensor]));
  const keys = new RandomKeys(main);
  // An input that the file itself has under that name is no seed.
  const takesSeed = keys.areNeeded && !main.inputs.some(({ name }) => name === SEED_INPUT);
  const noSeed = np.zeros([], { dtype: "int32" });
  if (takesSeed) defaults.set(SEED_INPUT, noSeed);

  function run(given: ReadonlyMap<string, Tensor>, parameters: ReadonlyMap<string, Tensor>): Tensor[] {
    const seed = takesSeed ? given.get(SEED_INPUT) : undefined;
    const values = new Environment((step) => keys.keyOf(step, seed === noSeed ? undefined : seed));
    for (const [slot, value] of constants.values) values.set(slot, value);
    for (const [name, slot] of constants.weights) values.set(slot, parameters.get(name));
    for (const slot of main.inputs) {
      const value = given.get(slot.name);
      if (value && value !== defaults.get(slot.name)) values.set(slot, value);
    }
    runBody(main, values);
    return main.outputs.map((slot) => asTensor(values.getDeclared(slot), `The output "${slot.name}"`));
  }

  // Any seed gives the same types, and without one tracing would be refused.
  const traced = declared.every((port) => port?.shape)
    ? undefined
    : tracedTypes(inputs, (given) => run(new Map([[SEED_INPUT, np.ones([], { dtype: "int32" })], ...given]), weights));
  const outputs = main.outputs.map(({ name }, i): ModelPort => {
    const stated = declared[i] ?? { name, dtype: "float32", shape: undefined };
    return stated.shape ? stated : { ...stated, ...traced?.[i] };
  });
  return importedModel({
    inputs,
    outputs,
    weights: Object.fromEntries(weights),
    defaults,
    needsFreshSeed: takesSeed && keys.areFresh,
    run,
  });
}

/** Reads `file`, which errors call `name`, as far as `outputs` need it. */
export function openOnnx(
  file: RandomAccess,
  name: string,
  files: ExternalFiles,
  outputs?: readonly string[],
): OnnxFile {
  refuseImpostor(file.subarray(0, Math.min(file.length, 64)), name);
  const proto = readModel(file, name);
  const lacking = (what: string): never =>
    fail("invalid-file", `${name} has no ${what}: it is cut off at byte ${file.length}, or is no ONNX model.`);
  const graph = proto.graph ?? lacking("graph");
  const opsets = new Map(opsetsOf(proto.opsetImport));
  if (opsets.size === 0) lacking("opset");
  const opset = opsets.get("");
  if (opset !== undefined && (opset < 1 || opset > LATEST_OPSET)) {
    fail("unsupported", `${name} has opset ${opset}, but the latest known is ${LATEST_OPSET}. Export it for that one.`);
  }
  if (opset === undefined && graph.node.some(({ domain, opType }) => opKey(domain, opType) === opType)) {
    lacking("opset for the standard ops");
  }
  const functions = new Map(proto.functions.map((f) => [functionKey(f.domain, f.name, f.overload), f]));
  checkInlining(name, graph.node, ({ domain, opType, overload, attribute }) => {
    const bodies = [functions.get(functionKey(domain, opType, overload)), ...attribute.map(({ g }) => g)];
    return bodies.flatMap((body) => (body ? [body.node] : []));
  });
  const main = bodyOf(graph, { files, functions, opsets, callers: [], bound: new Map() }, () => undefined, outputs);
  if (main.outputs.length === 0) fail("invalid-model", `${name} has no outputs.`);
  const steps = allSteps(main).filter(({ callee }) => !callee);
  return {
    ops: () => opsIn([...graph.node, ...proto.functions.flatMap(({ node }) => node)]),
    checkOps() {
      refuseMissingOps(
        name,
        steps.filter(({ op }) => !OPS.has(op)),
      );
      for (const step of steps) {
        const record = OPS.get(step.op) as OpRecord;
        checkOpset(name, step, record);
        checkAttributes(name, step, record);
      }
    },
    model: () => modelOf(graph, main, outputs !== undefined),
  };
}
