import { estimateDim } from "../ir/dim.ts";
import { expressionsOf, type Kernel } from "../kernels/kernel.ts";
import { ExprBuilder } from "../loops/builder.ts";
import { type Expr, type MathFunction, reachable } from "../loops/expr.ts";
import { extentOf } from "../loops/loops.ts";
import { expandMath } from "../loops/math/index.ts";

// An inlined sine is about 250 instructions, and a loop holds up to six copies of it. An engine takes minutes to
// compile thousands of those. So in a large program, all but the busiest kernels call one shared copy. The results
// have the same bits.

// The budget for inlining, in expressions: about 60 sines or 500 exponentials. Only a model that is an unrolled loop
// comes near it.
const MAX_INLINED = 16_000;

const lengths = new Map<string, number>();

function lengthOf(name: MathFunction, { type, operands }: Expr): number {
  const key = `${name} ${type}`;
  if (!lengths.has(key)) {
    const k = new ExprBuilder();
    const parameters = operands.map(() => k.given("operand", type));
    lengths.set(key, reachable([expandMath(k, name, parameters)]).length);
  }
  return lengths.get(key) as number;
}

const mathIn = (kernel: Kernel): number =>
  expressionsOf(kernel).reduce((sum, expr) => sum + (expr.op === "call" ? lengthOf(expr.name, expr) : 0), 0);

const pointsOf = ({ outer, inner, kind }: Kernel): number =>
  kind === "routine" ? Number.MAX_VALUE : estimateDim(extentOf([...outer, ...inner]));

/** The kernels that call the module's math functions instead of inlining them. */
export function kernelsSharingMath(kernels: readonly Kernel[]): Set<Kernel> {
  const costs = kernels.map((kernel) => ({ kernel, length: mathIn(kernel) })).filter(({ length }) => length > 0);
  const total = costs.reduce((sum, { length }) => sum + length, 0);
  const sharing = new Set<Kernel>();
  if (total <= MAX_INLINED) return sharing;
  let room = MAX_INLINED;
  for (const { kernel, length } of costs.sort((a, b) => pointsOf(b.kernel) - pointsOf(a.kernel))) {
    room -= length;
    if (room < 0) sharing.add(kernel);
  }
  return sharing;
}
