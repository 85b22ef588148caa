import { inferTypes } from "./builder.ts";
import { type Condition, Conditions, formatCondition } from "./conditions.ts";
import { isDataCondition } from "./data-sizes.ts";
import type { Dialect, Graph } from "./graph.ts";
import { fail } from "./location.ts";
import { leafPaths } from "./signature.ts";
import { formatType, sameType } from "./types.ts";

function verifySignature({ name, signature, parameters, results }: Graph): void {
  if (!signature) return;
  const coversOnce = (paths: [number, string][], count: number): boolean =>
    paths.length === count && paths.sort(([a], [b]) => a - b).every(([leaf], i) => leaf === i);
  const inputs = signature.parameters.flatMap(({ structure }) => leafPaths(structure, ""));
  if (!coversOnce(inputs, parameters.length) || !coversOnce(leafPaths(signature.result, ""), results.length)) {
    fail("invalid-ir", `The signature of @${name} must mention each parameter and each result exactly once.`, {
      position: undefined,
    });
  }
}

function rejectUnstated({ name }: Graph, condition: Condition): never {
  return fail("invalid-ir", `@${name} relies on ${formatCondition(condition)} without requiring it.`);
}

/**
 * The region of a loop or branch must list its own conditions on data sizes. The enclosing graph must list all others.
 */
function verifyControlRegion(region: Graph, dialect: Dialect, outer: Conditions): void {
  const sizes = new Conditions();
  for (const condition of region.conditions.filter(isDataCondition)) sizes.assume(condition);
  const stated = sizes.all.length;
  verifyBody(region, dialect, sizes);
  for (const condition of sizes.all.slice(stated)) {
    if (isDataCondition(condition)) rejectUnstated(region, condition);
    outer.assume(condition);
  }
}

function verifyBody(graph: Graph, dialect: Dialect, sizes: Conditions): void {
  const defined = new Set(graph.parameters);
  for (const op of graph.operations) {
    const reject = (reason: string): never =>
      fail("invalid-ir", `${op.kind} in @${graph.name} ${reason}.`, op.location);
    const signature = dialect(op.kind) ?? reject("is not a known op");
    if (!op.inputs.every((input) => defined.has(input))) reject("uses a value that is not defined before it");
    for (const region of op.regions) {
      if (op.traits.control) verifyControlRegion(region, dialect, sizes);
      else verifyBody(region, dialect, sizes);
    }
    const inputs = op.inputs.map((input) => input.type);
    const types = inferTypes(signature, inputs, op.attributes, { sizes, regions: op.regions });
    if (types.length !== op.results.length || !types.every((type, i) => sameType(type, op.results[i].type))) {
      reject(`gives ${types.map(formatType).join(", ")}, not the types of its results`);
    }
    for (const result of op.results) {
      if (result.producer !== op || defined.has(result)) reject("has a result that another op defines");
      defined.add(result);
    }
  }
  if (!graph.results.every((result) => defined.has(result))) {
    fail("invalid-ir", `@${graph.name} returns a value that it does not define.`);
  }
}

/** Throws unless `graph` is well-formed SSA whose types follow from its ops and its stated conditions. */
export function verify(graph: Graph, dialect: Dialect): void {
  const sizes = new Conditions();
  for (const condition of graph.conditions) sizes.assume(condition);
  const stated = sizes.all.length;
  verifyBody(graph, dialect, sizes);
  const [missing] = sizes.all.slice(stated);
  if (missing) rejectUnstated(graph, missing);
  verifySignature(graph);
}
