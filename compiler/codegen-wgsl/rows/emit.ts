import { ceilDivDims, subDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import { type Kernel, type Reduction, reductionsOf } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, identityOf, reachable } from "../../loops/expr.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import { storeRoots } from "../../loops/routine.ts";
import { type DispatchPlan, MOST_TERMS_IN_A_ROW } from "../family.ts";
import { writeStores } from "../stores.ts";
import { reduceInSubgroups } from "../subgroups.ts";
import { typeName } from "../syntax.ts";
import { describeTeam, placeInTeam, type Teams } from "../teams.ts";
import { OWN, type Writer } from "../writer.ts";
import { MOST_KEPT, type RowsSchedule, variesInRow } from "./schedule.ts";

/** Runs its argument at each element of the row that is this thread's. */
type Sweep = (visit: (valid: Expr | undefined) => void, block?: (terms: () => void) => void) => void;

export function sweeper(w: Writer, inner: readonly Loop[], { size }: Teams, lane: Expr): Sweep {
  const { k } = w;
  const length = tripCount(inner);
  if (typeof length === "number" && length <= MOST_KEPT * size) {
    const copies = range(0, Math.ceil(length / size)).map((copy) => {
      const frame = w.newFrame();
      const at = size === 1 ? k.constant("i32", copy) : k.add(lane, copy * size);
      w.within(frame, () => w.locate(inner, at));
      return { frame, valid: (copy + 1) * size > length ? k.compare("lt", at, length) : undefined };
    });
    return (visit) => {
      for (const { frame, valid } of copies) w.within(frame, () => visit(valid));
    };
  }
  return (visit, block) => {
    const run = (start: Expr, end: Expr): void =>
      w.loop("at", w.code(start), w.code(end), size, (at) => {
        w.locate(inner, at);
        visit(undefined);
      });
    const span = MOST_TERMS_IN_A_ROW * size;
    if (!block || (typeof length === "number" && length <= span)) return run(lane, w.size(length));
    w.loop("start", w.code(lane), w.code(w.size(length)), span, (start) =>
      block(() => run(start, k.min(k.add(start, span), w.size(length)))),
    );
  };
}

export function reduce(w: Writer, reduction: Reduction, teams: Teams, sweep: Sweep): void {
  const { result, reducer, body } = reduction;
  const { k } = w;
  const { type } = body;
  const identity = k.constant(type, identityOf(reducer, DTYPE_OF[type]));
  const combine = (a: string, b: string): string => w.apply({ op: reducer, from: type, to: type }, [a, b]);
  const total = w.fresh("total");
  let target = total;
  const inBlock = (terms: () => void): void => {
    target = "part";
    w.line("var part = 0f;");
    terms();
    w.line(`${total} += part;`);
  };
  w.line(`var ${total} = ${w.code(identity)};`);
  sweep(
    (valid) => w.line(`${target} = ${combine(target, w.code(valid ? k.select(valid, body, identity) : body))};`),
    reducer === "add" && type === "f32" ? inBlock : undefined,
  );
  if (teams.size === 1) return void w.bind(result, total);

  const parts = `${OWN}parts_${type}`;
  const scaled = (lanes: string): string => (teams.adjacent ? lanes : `${lanes} * ${teams.count}i`);
  w.shared.add(`var<workgroup> ${parts}: array<${typeName(type)}, ${teams.size * teams.count}>;`);
  w.line(`${parts}[thread] = ${total};`);
  w.line("workgroupBarrier();");
  if (teams.subgroups) {
    w.bind(result, reduceInSubgroups(w, reduction, parts, teams.size)[0]);
    w.line("workgroupBarrier();");
    return;
  }
  w.block(`for (var half = ${teams.size / 2}i; half > 0i; half >>= 1u)`, () => {
    w.line(
      `if (lane < half) { ${parts}[thread] = ${combine(`${parts}[thread]`, `${parts}[thread + ${scaled("half")}]`)}; }`,
    );
    w.line("workgroupBarrier();");
  });
  w.bind(result, w.let(`${parts}[thread - ${scaled("lane")}]`));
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
      // A spare team repeats the last row, because every thread must reach the barriers.
      w.locate(outer, k.min(row, w.size(subDims(rows, 1))));
      const sweep = sweeper(w, inner, teams, lane);
      const prepareRow = (roots: readonly Expr[]): void => {
        for (const expr of reachable(roots, (part) => !inRow(part))) if (!inRow(expr)) w.value(expr);
      };
      for (const reduction of reductionsOf(kernel)) {
        prepareRow([reduction.body]);
        reduce(w, reduction, teams, sweep);
      }
      w.line(`if (${w.code(k.compare("ge", row, w.size(rows)))}) { return; }`);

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
