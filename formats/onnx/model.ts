import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { np } from "../../library/namespaces.ts";
import { SEED_INPUT } from "../../runtime/seed.ts";
import { refuseImpostor } from "../bytes/impostors.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import { checkInlining } from "../imported/inlining.ts";
import { type ImportedModel, importedModel, type ModelPort } from "../imported/model.ts";
import { refuseMissingOps } from "../imported/nodes.ts";
import { inferOutputTypes } from "../imported/outputs.ts";
import type { GraphProto, NodeProto } from "../schemas/onnx/onnx_pb.ts";
import { checkAttributes, checkOpset } from "./check-node.ts";
import { checkPackedUses } from "./check-packed.ts";
import { Environment } from "./environment.ts";
import type { ExternalFiles } from "./external.ts";
import { allNodes, functionKey, opKey, opsetsOf, type ResolvedGraph, resolveGraph, type Slot } from "./graph.ts";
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

/** A model whose graph is resolved, and whose weights are not decoded yet. */
export interface OnnxFile {
  /** The op type of every node in the file, including those in subgraphs and functions. */
  ops(): string[];
  /** Throws if the model needs ops, opsets or attributes that are not supported. */
  checkOps(): void;
  /** Decodes the weights and builds the model. */
  model(): ImportedModel;
}

const opsIn = (nodes: readonly NodeProto[]): string[] =>
  nodes.flatMap(({ domain, opType, attribute }) => [
    opKey(domain, opType),
    ...attribute.flatMap(({ g }) => opsIn(g?.node ?? [])),
  ]);

/** The inputs that a call must supply. With `prune`, those that no output needs are left out. */
function requiredInputsOf(graph: GraphProto, main: ResolvedGraph, prune: boolean): ModelPort[] {
  const used = new Set([...main.nodes.flatMap(({ reads }) => reads), ...main.outputs]);
  return graph.input
    .filter((_, i) => !main.inputs[i].initializer && (!prune || used.has(main.inputs[i])))
    .map((info) => portOf(info, "input") ?? fail("invalid-model", `The input "${info.name}" has no type.`));
}

/** An initializer that the graph also lists as an input is that input's default value. */
function inputDefaults(main: ResolvedGraph, constants: ReadonlyMap<Slot, Tensor>): Map<string, Tensor> {
  const defaults = new Map<string, Tensor>();
  for (const slot of main.inputs) {
    const value = constants.get(slot);
    if (value && !slot.isUint64 && !packingOf(value)) defaults.set(slot.name, value);
  }
  return defaults;
}

function modelOf(graph: GraphProto, main: ResolvedGraph, prune: boolean): ImportedModel {
  const inputs = requiredInputsOf(graph, main, prune);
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
  const defaults = inputDefaults(main, constants.values);
  const keys = new RandomKeys(main);
  // If the model has an input of its own with that name, it is an ordinary input.
  const takesSeed = keys.areNeeded && !main.inputs.some(({ name }) => name === SEED_INPUT);
  const noSeed = np.zeros([], { dtype: "int32" });
  if (takesSeed) defaults.set(SEED_INPUT, noSeed);

  function run(given: ReadonlyMap<string, Tensor>, parameters: ReadonlyMap<string, Tensor>): Tensor[] {
    const seed = takesSeed ? given.get(SEED_INPUT) : undefined;
    const values = new Environment((node) => keys.keyOf(node, seed === noSeed ? undefined : seed));
    for (const [slot, value] of constants.values) values.set(slot, value);
    for (const [name, slot] of constants.weights) values.set(slot, parameters.get(name));
    for (const slot of main.inputs) {
      const value = given.get(slot.name);
      if (value && value !== defaults.get(slot.name)) values.set(slot, value);
    }
    runBody(main, values);
    return main.outputs.map((slot) => asTensor(values.getDeclared(slot), `The output "${slot.name}"`));
  }

  // Trace the model for the output types that the file leaves out. A random node needs a seed, and any seed will do.
  const traced = declared.every((port) => port?.shape)
    ? undefined
    : inferOutputTypes(inputs, (given) =>
        run(new Map([[SEED_INPUT, np.ones([], { dtype: "int32" })], ...given]), weights),
      );
  const outputs = main.outputs.map(({ name }, i): ModelPort => {
    const stated = declared[i] ?? { name, dtype: "float32", shape: undefined };
    return stated.shape ? stated : { ...stated, ...traced?.[i] };
  });
  return importedModel({
    inputs,
    outputs,
    weights: Object.fromEntries(weights),
    defaults,
    needsFreshSeed: takesSeed && keys.needFreshSeed,
    run,
  });
}

/** Parses `file` and resolves the part of its graph that `outputs` need. `name` names the file in errors. */
export function openOnnx(
  file: RandomAccess,
  name: string,
  files: ExternalFiles,
  outputs?: readonly string[],
): OnnxFile {
  refuseImpostor(file.subarray(0, Math.min(file.length, 64)), name);
  const proto = readModel(file, name);
  const failMissing = (what: string): never =>
    fail("invalid-file", `${name} has no ${what}: it is cut off at byte ${file.length}, or is no ONNX model.`);
  const graph = proto.graph ?? failMissing("graph");
  const opsets = new Map(opsetsOf(proto.opsetImport));
  if (opsets.size === 0) failMissing("opset");
  const opset = opsets.get("");
  if (opset !== undefined && (opset < 1 || opset > LATEST_OPSET)) {
    fail("unsupported", `${name} has opset ${opset}, but the latest known is ${LATEST_OPSET}. Export it for that one.`);
  }
  if (opset === undefined && graph.node.some(({ domain, opType }) => opKey(domain, opType) === opType)) {
    failMissing("opset for the standard ops");
  }
  const functions = new Map(proto.functions.map((f) => [functionKey(f.domain, f.name, f.overload), f]));
  checkInlining(name, graph.node, ({ domain, opType, overload, attribute }) => {
    const bodies = [functions.get(functionKey(domain, opType, overload)), ...attribute.map(({ g }) => g)];
    return bodies.flatMap((body) => (body ? [body.node] : []));
  });
  const main = resolveGraph(
    graph,
    { files, functions, opsets, callers: [], bound: new Map() },
    () => undefined,
    outputs,
  );
  if (main.outputs.length === 0) fail("invalid-model", `${name} has no outputs.`);
  const nodes = allNodes(main).filter(({ callee }) => !callee);
  return {
    ops: () => opsIn([...graph.node, ...proto.functions.flatMap(({ node }) => node)]),
    checkOps() {
      const unsupported = nodes.filter(({ op }) => !OPS.has(op));
      refuseMissingOps(name, unsupported);
      for (const node of nodes) {
        const record = OPS.get(node.op) as OpRecord;
        checkOpset(name, node, record);
        checkAttributes(name, node, record);
      }
    },
    model: () => modelOf(graph, main, outputs !== undefined),
  };
}
