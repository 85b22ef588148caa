import { type Graph, namedSizesOf, type Operation, typesOf, type Value } from "../../../compiler/ir/graph.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { pathOf } from "../../../compiler/ir/names.ts";
import { allOperations } from "../../../compiler/ir/operations.ts";
import { inputNames, outputNames, signatureOf } from "../../../compiler/ir/signature.ts";
import { TracefuseError } from "../../../runtime/errors.ts";
import { type Hlo, HloBuilder } from "./builder.ts";
import { RULES, refusalOf } from "./rules/index.ts";
import type { Rule } from "./rules/rule.ts";
import { inputShardings, REPLICATED, type Sharding } from "./sharding.ts";
import { joinPieces, quoted, type Type, typeText } from "./syntax.ts";

function checkSizes(graph: Graph): void {
  const names = namedSizesOf(graph);
  if (names.length === 0) return;
  const flags = names.map((name) => `--dim ${name}=SIZE`).join(" ");
  throw new TracefuseError(
    "unsupported",
    `XLA compiles for fixed sizes, but ${graph.name} leaves ${names.join(", ")} open. Pass ${flags}.`,
  );
}

function checkOps(graph: Graph): void {
  const refused = allOperations(graph).find(({ kind }) => !Object.hasOwn(RULES, kind));
  if (refused) fail("unsupported", `StableHLO has no ${refused.kind}: ${refusalOf(refused.traits)}.`, refused.location);
}

function writeOp(b: HloBuilder, op: Operation, inputs: Hlo[]): readonly Hlo[] {
  const outputs = typesOf(op.results) as Type[];
  if (outputs.every(({ shape }) => shape.includes(0))) return outputs.map((type) => b.full(type, 0));
  const outer = b.label;
  if (op.scope) b.label = pathOf(op);
  // `checkOps` has refused any op without a rule.
  const results = (RULES[op.kind] as Rule<never>)(b, inputs, {
    attributes: op.attributes as never,
    output: outputs[0],
    outputs,
    regions: op.regions,
    inline: (region, operands) => writeGraph(b, region, operands),
  });
  b.label = outer;
  return [results].flat();
}

function writeGraph(b: HloBuilder, graph: Graph, inputs: readonly Hlo[]): Hlo[] {
  const written = new Map(graph.parameters.map((parameter, i) => [parameter, inputs[i]]));
  const lookUp = (values: readonly Value[]): Hlo[] => values.map((value) => written.get(value) as Hlo);
  for (const op of graph.operations) {
    for (const [i, result] of writeOp(b, op, lookUp(op.inputs)).entries()) written.set(op.results[i], result);
  }
  return lookUp(graph.results);
}

const shardingAttribute = (sharding: string): string => `mhlo.sharding = "${sharding}"`;

const parameterText = (input: Hlo, name: string, sharding?: string): string =>
  `${input.id}: ${typeText(input)}${sharding ? ` {${shardingAttribute(sharding)}}` : ""} loc(${quoted(name)})`;

const resultText = (type: Type, name: string, sharding?: string): string =>
  `${typeText(type)} {tracefuse.name = ${quoted(name)}${sharding ? `, ${shardingAttribute(sharding)}` : ""}}`;

const lines = (entries: readonly string[]): string => `(${entries.map((entry) => `\n    ${entry}`).join(",")}\n  )`;

/** The text of a StableHLO module. Its function `main` has the parameters and results of `graph`, in order. */
export function writeStableHlo(graph: Graph, sharding?: Sharding): Uint8Array {
  checkSizes(graph);
  checkOps(graph);
  const b = new HloBuilder();
  const signature = signatureOf(graph);
  const parameterNames = inputNames(signature);
  const resultNames = outputNames(signature);
  const inputs = graph.parameters.map(({ type }) => b.fresh(type as Type, "arg"));
  const shardings = sharding && inputShardings(parameterNames, inputs, sharding);
  const outputs = writeGraph(b, graph, inputs);
  b.emit("func.return", outputs, []);

  const parameters = inputs.map((input, i) => parameterText(input, parameterNames[i], shardings?.[i]));
  const results = outputs.map((output, i) => resultText(output, resultNames[i], sharding && REPLICATED));
  const devices = sharding ? ` attributes {mhlo.num_partitions = ${sharding.devices} : i32}` : "";
  return joinPieces([
    `module @${quoted(graph.name || "main")}${devices} {\n`,
    `  func.func public @main${lines(parameters)} -> ${lines(results)} {\n`,
    ...b.pieces,
    "  }\n}\n",
  ]);
}
