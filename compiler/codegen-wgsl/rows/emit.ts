import { ceilDivDims, subDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import { type Kernel, type Reduction, reductionsOf } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, identityOf, reachable } from "../../loops/expr.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import { storeRoots } from "../../loops/routine.ts";
import { type DispatchPlan, MAX_TERMS_IN_A_ROW } from "../family.ts";
import { writeStores } from "../stores.ts";
import { reduceInSubgroups } from "../subgroups.ts";
import { typeName } from "../syntax.ts";
import { describeTeam, placeInTeam, type Teams } from "../teams.ts";
import { KERNEL_PREFIX, type WgslWriter } from "../writer.ts";
import { MAX_IN_REGISTERS, type RowsSchedule, variesInRow } from "./schedule.ts";

/**
 * Runs `visit` at each of this thread's elements of the row. `valid` is set where the element may be past the end. If
 * `block` is given, it wraps each block of a long row.
 */
type Sweep = (visit: (valid: Expr | undefined) => void, block?: (terms: () => void) => void) => void;

/** A short row is unrolled, so that later sweeps reuse the values that earlier ones loaded. A long row is a loop. */
export function sweeper(w: WgslWriter, inner: readonly Loop[], { size }: Teams, lane: Expr): Sweep {
  const { k } = w;
  const length = tripCount(inner);
  if (typeof length === "number" && length <= MAX_IN_REGISTERS * size) {
    const copies = range(0, Math.ceil(length / size)).map((copy) => {
      const scope = w.newScope();
      const at = size === 1 ? k.constant("i32", copy) : k.add(lane, copy * size);
      w.within(scope, () => w.setCounters(inner, at));
      return { scope, valid: (copy + 1) * size > length ? k.compare("lt", at, length) : undefined };
    });
    return (visit) => {
      for (const { scope, valid } of copies) w.within(scope, () => visit(valid));
    };
  }
  return (visit, block) => {
    const run = (start: Expr, end: Expr): void =>
      w.loop("at", w.code(start), w.code(end), size, (at) => {
        w.setCounters(inner, at);
        visit(undefined);
      });
    const span = MAX_TERMS_IN_A_ROW * size;
    if (!block || (typeof length === "number" && length <= span)) return run(lane, w.size(length));
    w.loop("start", w.code(lane), w.code(w.size(length)), span, (start) =>
      block(() => run(start, k.min(k.add(start, span), w.size(length)))),
    );
  };
}

/** Reduces this thread's elements of the row. Returns the name of its partial result. */
function reduceInThread(w: WgslWriter, reduction: Reduction, sweep: Sweep): string {
  const { k } = w;
  const { reducer, body } = reduction;
  const identity = k.constant(body.type, identityOf(reducer, DTYPE_OF[body.type]));
  const total = w.fresh("total");
  let target = total;
  const addTerm = (valid: Expr | undefined): void => {
    const term = w.code(valid ? k.select(valid, body, identity) : body);
    w.line(`${target} = ${combineCode(w, reduction, target, term)};`);
  };
  const inBlock = (terms: () => void): void => {
    target = "part";
    w.line("var part = 0f;");
    terms();
    w.line(`${total} += part;`);
  };
  w.line(`var ${total} = ${w.code(identity)};`);
  sweep(addTerm, reducer === "add" && body.type === "f32" ? inBlock : undefined);
  return total;
}

const combineCode = (w: WgslWriter, { reducer, body: { type } }: Reduction, a: string, b: string): string =>
  w.apply({ op: reducer, from: type, to: type }, [a, b]);

/**
 * Combines a team's values in the workgroup array `parts` pairwise, with a barrier for each level. Returns the result's
 * name.
 */
function reduceInTree(w: WgslWriter, reduction: Reduction, parts: string, teams: Teams): string {
  const inThreads = (lanes: string): string => (teams.adjacent ? lanes : `${lanes} * ${teams.count}i`);
  w.block(`for (var half = ${teams.size / 2}i; half > 0i; half >>= 1u)`, () => {
    const combined = combineCode(w, reduction, `${parts}[thread]`, `${parts}[thread + ${inThreads("half")}]`);
    w.line(`if (lane < half) { ${parts}[thread] = ${combined}; }`);
    w.line("workgroupBarrier();");
  });
  return w.let(`${parts}[thread - ${inThreads("lane")}]`);
}

/** Reduces the row, and binds the result in every thread of the team. */
export function reduce(w: WgslWriter, reduction: Reduction, teams: Teams, sweep: Sweep): void {
  const { result, body } = reduction;
  const total = reduceInThread(w, reduction, sweep);
  if (teams.size === 1) return void w.bind(result, total);

  const parts = `${KERNEL_PREFIX}parts_${body.type}`;
  w.workgroupVariables.add(`var<workgroup> ${parts}: array<${typeName(body.type)}, ${teams.size * teams.count}>;`);
  w.line(`${parts}[thread] = ${total};`);
  w.line("workgroupBarrier();");
  if (teams.subgroups) w.bind(result, reduceInSubgroups(w, reduction, parts, teams.size)[0]);
  else w.bind(result, reduceInTree(w, reduction, parts, teams));
  w.line("workgroupBarrier();");
}

export function planRows(kernel: Kernel, { outer, inner, teams }: RowsSchedule): DispatchPlan {
  const { stores, builder: k } = kernel;
  const inRow = (expr: Expr): boolean => variesInRow(kernel, expr);
  const rows = tripCount(outer);
  const length = tripCount(inner);
  return {
    description: `${rows} rows of ${length}, ${teams.size > 1 && !teams.subgroups ? "a tree of " : ""}${describeTeam(teams)} for each`,
    threads: teams.size * teams.count,
    groups: ceilDivDims(rows, teams.count),
    write(w) {
      const { lane, team: row } = placeInTeam(w, teams);
      // A team past the end repeats the last row, because every thread must reach the barriers.
      w.setCounters(outer, k.min(row, w.size(subDims(rows, 1))));
      const sweep = sweeper(w, inner, teams, lane);
      const prepareRow = (roots: readonly Expr[]): void => {
        for (const expr of reachable(roots, (part) => !inRow(part))) if (!inRow(expr)) w.value(expr);
      };
      for (const reduction of reductionsOf(kernel)) {
        prepareRow([reduction.body]);
        reduce(w, reduction, teams, sweep);
      }
      w.returnUnlessBelow(row, rows);

      const along = stores.filter((store) => store.inner);
      const once = stores.filter((store) => !store.inner);
      prepareRow(along.flatMap(storeRoots));
      if (along.length > 0)
        sweep((valid) =>
          writeStores(
            w,
            along.map((store) => ({ ...store, condition: valid })),
          ),
        );
      if (once.length > 0) w.block("if (lane == 0i)", () => writeStores(w, once));
    },
  };
}
