import { Opaque } from "../../../ir/attributes.ts";
import type { Graph, Operation, Value } from "../../../ir/graph.ts";
import { typesOf } from "../../../ir/graph.ts";
import type { TensorType } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import { buildRegion } from "../../regions.ts";
import { inline, rebuild, walkAndEmit } from "../../walk.ts";
import type { JvpRule } from "../custom/derivative.ts";

// A transform may run a region when the program would not have: for an idle lane of a batch, or a second time. These
// helpers keep the region from printing then.

const FLAG: TensorType = { dtype: "bool", shape: [] };

/** Whether `graph` prints, or its gradient does. */
export const hasPrints = (graph: Graph): boolean => graph.operations.some(mayPrint);

const mayPrint = (op: Operation): boolean => op.traits.prints || op.regions.some(hasPrints);

function guardOperation(b: Emitter, op: Operation, inputs: Value[], active: Value): Value[] {
  const { kind, attributes } = op;
  if (!mayPrint(op)) return b.clone(op, inputs);
  if (op.traits.prints) return b.clone(op, inputs.with(0, b.op("and", [inputs[0], active])));
  if (kind === "composite") return inline(b, withPrintGuard(op.regions[0]), [active, ...inputs]);
  if (kind === "custom_derivative") {
    // The flag becomes its first argument, and a bool has no tangent.
    const rule = attributes.rule as Opaque<JvpRule> | null;
    const guardedRule =
      rule && new Opaque<JvpRule>((mask, jvp) => ({ graph: withPrintGuard(rule.value(mask.slice(1), jvp).graph) }));
    const count = (attributes.arguments as number) + 1;
    return b.emit(
      kind,
      [active, ...inputs],
      { ...attributes, arguments: count, rule: guardedRule },
      op.regions.map(withPrintGuard),
    );
  }
  const counts = "constants" in attributes && { constants: (attributes.constants as number) + 1 };
  const operands = inputs.toSpliced(kind === "cond" ? 1 : 0, 0, active);
  return b.emit(kind, operands, { ...attributes, ...counts }, op.regions.map(withPrintGuard));
}

/** Adds a bool as the first parameter of `graph`. The new graph prints only if that is true. */
export const withPrintGuard = (graph: Graph): Graph =>
  buildRegion(graph, [[FLAG], typesOf(graph.parameters)], (b, [active], parameters) => {
    for (const condition of graph.conditions) b.builder.sizes.assume(condition);
    return walkAndEmit(b, graph, parameters, (_, op, inputs) => guardOperation(b, op, inputs, active));
  });

/** `graph` without its prints. Those of its gradient stay. */
export const withoutPrints = (graph: Graph): Graph =>
  hasPrints(graph)
    ? rebuild(graph, (b, { kind, attributes, regions }, inputs) =>
        kind === "print" ? [inputs[0]] : b.emit(kind, inputs, attributes, regions.map(withoutPrints)),
      )
    : graph;
