import { productOf } from "../../ir/dim.ts";
import type { Operation } from "../../ir/graph.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import { type Buffer, computedPositionsIn, reachable } from "../../loops/expr.ts";
import { flatten, ZERO } from "../../loops/index-math.ts";
import { type Statement, storeRoots } from "../../loops/routine.ts";
import type { RunningTotalLoop } from "../../ops/lowering.ts";
import type { ElementReader } from "../fusion/reader.ts";
import type { RoutineKernel } from "../kernel.ts";

/**
 * Returns the routine of a cumulative op. Each instance walks along one run of elements, keeps a running total, and
 * stores each prefix to `buffer`.
 */
export function runRoutine(
  k: ExprBuilder,
  reader: ElementReader,
  op: Operation,
  runs: RunningTotalLoop,
  buffer: Buffer,
): Pick<RoutineKernel, "statements" | "instances"> {
  const [result] = op.results;
  const type = runs.totalType;
  const position = k.given("run", "i32");
  const step = k.given("step", "i32");
  const total = k.given("total", type);
  const index = runs.shape.map(() => ZERO);
  let rest = position;
  for (const [axis, size] of [...runs.shape.entries()].reverse()) {
    if (size === 1) continue;
    const isFirst = productOf(runs.shape.slice(0, axis)) === 1;
    index[axis] = k.position(isFirst ? rest : k.binary("rem", rest, k.size(size)));
    rest = k.div(rest, k.size(size));
  }
  const { length, initial, next, target, value } = runs.at(k, reader.point(op, index, [k.position(step)]));
  const updated = next(total);
  const store = { buffer, index: flatten(target, result.type.shape), value: value(updated) };
  const variables = [step, total];
  // Hoist the loop-invariant expressions.
  const varying = new Set(variables);
  const invariant = reachable([length, ...storeRoots(store)]).filter((expr) => {
    const parts = [...expr.operands, ...("index" in expr ? computedPositionsIn(expr.index) : [])];
    if (parts.some((part) => varying.has(part))) varying.add(expr);
    return !varying.has(expr) && expr.op !== "constant";
  });
  const statements: Statement[] = [
    ...invariant.map((expr): Statement => ({ kind: "let", value: expr })),
    {
      kind: "loop",
      brief: true,
      initial: [k.constant("i32", 0), k.constant(type, initial)],
      variables,
      test: { statements: [], values: [k.compare("lt", step, length)] },
      body: { statements: [{ kind: "store", store }], values: [k.add(step, 1), updated] },
      results: variables.map((variable) => k.given("last", variable.type)),
    },
  ];
  return { statements, instances: { count: productOf(runs.shape), position } };
}
