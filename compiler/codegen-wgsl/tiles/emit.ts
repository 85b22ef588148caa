import { ceilDivDims, estimateDim, mulDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import { describeShape } from "../../kernels/product-shape.ts";
import { type Expr, newBuffer, reachable } from "../../loops/expr.ts";
import { addIndex, atomIndex, newVariable, scaleIndex, strideOf, type Variable } from "../../loops/index-math.ts";
import { asLoop, byStride, tripCount, tripIndex } from "../../loops/loops.ts";
import type { TargetInfo } from "../../target.ts";
import type { DispatchPlan } from "../family.ts";
import { planRows } from "../rows/emit.ts";
import { rowsCandidates, rowsCost } from "../rows/schedule.ts";
import { writeStores } from "../stores.ts";
import { LANE_NAMES, OWN, type Writer } from "../writer.ts";
import { edgeOf, type Side, type TilesSchedule, tileCount, tilesAlong } from "./schedule.ts";

/** Declares the tile of one side, and gives what fills it with the terms from `start` up to `end`. */
function tileLoader(w: Writer, { depth, tiling }: TilesSchedule, { name, factor, loops }: Side, origin: Expr) {
  const { k } = w;
  const across = edgeOf(tiling) / 4;
  const threads = tiling.side ** 2;
  // The spare vector in each line spreads the threads that write down a column over the banks.
  w.shared.add(`var<workgroup> ${OWN}${name}: array<array<vec4<f32>, ${across + 1}>, ${tiling.depth}>;`);
  // Neighbouring threads read neighbouring elements, whichever way the factor lies.
  const deep = reachable([factor]).some(
    (expr) => expr.op === "load" && strideOf(expr.index, depth[depth.length - 1].variable) === 1,
  );
  const turns = range(0, (across * tiling.depth) / threads).map((turn) => {
    const at = turn === 0 ? "thread" : w.let(`thread + ${turn * threads}i`);
    const [term, place] = (deep ? [`% ${tiling.depth}i`, `/ ${tiling.depth}i`] : [`/ ${across}i`, `% ${across}i`]).map(
      (part) => w.named(w.let(`${at} ${part}`)),
    );
    const positions = range(0, 4).map((lane) => k.add(k.add(origin, k.mul(place, 4)), lane));
    for (const position of positions) w.value(position);
    return { term, place, positions };
  });
  return (start: Expr, end: Expr): void => {
    for (const { term, place, positions } of turns) {
      w.within(w.newFrame(), () => {
        const at = k.add(start, term);
        w.locate(depth, at);
        // Rows and columns past the edge hold anything, since their results are not stored. Terms past the end must be 0.
        const lanes = positions.map((position) =>
          w.within(w.newFrame(), () => {
            w.locate(loops, position);
            return w.code(factor);
          }),
        );
        const inside = w.code(k.compare("lt", at, end));
        w.line(
          `${OWN}${name}[${w.code(term)}][${w.code(place)}] = select(vec4<f32>(), vec4(${lanes.join(", ")}), ${inside});`,
        );
      });
    }
  };
}

/** The tiled dispatch. With `split`, its counter says which run of `terms` terms a workgroup takes. */
function planTiled(
  kernel: ProductKernel,
  schedule: TilesSchedule,
  split?: { variable: Variable; terms: number },
): DispatchPlan {
  const { builder: k, stores } = kernel;
  const { batch, sides, depth, tiling } = schedule;
  const { side, vectors } = tiling;
  const edge = edgeOf(tiling);
  return {
    description: `${describeShape(batch, sides[0].loops, depth, sides[1].loops)} in ${edge} × ${edge} tiles${split ? `, split ${split.variable.extent} ways` : ""}`,
    threads: side * side,
    groups: mulDims(tileCount(schedule), split?.variable.extent ?? 1),
    write(w) {
      const tiles = sides.map((each) => newVariable(tilesAlong(each, tiling)));
      w.locate([...(split ? [asLoop(split.variable)] : []), ...batch, ...tiles.map(asLoop)], w.named("group"));
      const origins = tiles.map((tile) => w.position(scaleIndex(atomIndex(tile), edge), "first"));
      const loaders = sides.map((each, i) => tileLoader(w, schedule, each, origins[i]));
      const first = split
        ? w.position(scaleIndex(atomIndex(split.variable), split.terms), "first")
        : k.constant("i32", 0);
      const end = split ? k.min(k.add(first, split.terms), w.size(tripCount(depth))) : w.size(tripCount(depth));

      // A thread's groups of 4 lie `side` vectors apart, so that neighbouring threads read neighbouring vectors.
      const own = [w.let(`thread / ${side}i`, "down"), w.let(`thread % ${side}i`, "across")];
      const sums = range(0, 4 * vectors).map((row) => range(0, vectors).map((column) => `sum${row}_${column}`));
      for (const sum of sums.flat()) w.line(`var ${sum} = vec4<f32>();`);
      w.loop("start", w.code(first), w.code(end), tiling.depth, (start) => {
        for (const load of loaders) load(start, end);
        w.line("workgroupBarrier();");
        w.loop("term", "0i", `${tiling.depth}i`, 1, () => {
          const [a, b] = sides.map(({ name }, i) =>
            range(0, vectors).map((v) =>
              w.let(`${OWN}${name}[term][${own[i]}${v > 0 ? ` + ${v * side}i` : ""}]`, `${name}${v}`),
            ),
          );
          for (const [row, line] of sums.entries()) {
            for (const [column, sum] of line.entries())
              w.line(`${sum} += ${a[row >> 2]}.${LANE_NAMES[row % 4]} * ${b[column]};`);
          }
        });
        w.line("workgroupBarrier();");
      });

      // Only this copy is indexed at run time, so the sums can stay in registers.
      w.line(`var results = array(${sums.flat().join(", ")});`);
      const eachOf = (i: number, name: string, body: () => void): void =>
        w.loop(name, "0i", `${4 * vectors}i`, 1, () => {
          const position = k.add(
            origins[i],
            w.named(w.let(`(${own[i]} + ${name} / 4i * ${side}i) * 4i + ${name} % 4i`)),
          );
          w.line(`if (${w.code(k.compare("ge", position, w.size(tripCount(sides[i].loops))))}) { break; }`);
          w.locate(sides[i].loops, position);
          body();
        });
      eachOf(0, "row", () =>
        eachOf(1, "column", () => {
          w.bind(kernel.result, w.let(`results[row * ${vectors}i + column / 4i][column % 4i]`));
          writeStores(w, stores);
        }),
      );
    },
  };
}

export function planTiles(schedule: TilesSchedule, kernel: ProductKernel, target: TargetInfo): DispatchPlan[] {
  const { builder: k } = kernel;
  const { depth, splitTerms: terms } = schedule;
  if (terms === undefined) return [planTiled(kernel, schedule)];
  const run = newVariable(ceilDivDims(tripCount(depth), terms));
  // In the order in which the loops were merged, so that the merging holds for this index too.
  const ordered = byStride(kernel.outer, kernel.stores[0].index).map(asLoop);
  const buffer = newBuffer("float32", mulDims(run.extent, tripCount(ordered)));
  const index = addIndex(scaleIndex(atomIndex(run), tripCount(ordered)), tripIndex(ordered));
  const parts: ProductKernel = { ...kernel, stores: [{ buffer, index, value: kernel.result }] };
  const sum: ProductKernel = { ...kernel, inner: [run], factors: [k.load(buffer, index), k.constant("f32", 1)] };
  const [rows] = rowsCandidates(sum, target).sort((a, b) => rowsCost(a, estimateDim) - rowsCost(b, estimateDim));
  return [planTiled(parts, schedule, { variable: run, terms }), planRows(sum, rows)];
}
