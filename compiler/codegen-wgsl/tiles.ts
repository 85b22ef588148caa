import { ceilDivDims, type Dim, estimateDim, mulDims, productOf } from "../ir/dim.ts";
import { range } from "../ir/types.ts";
import { expressionsOf, indicesOf, type Kernel, type ProductKernel } from "../kernels/kernel.ts";
import { type Expr, newBuffer, reachable } from "../loops/expr.ts";
import { addIndex, atomIndex, newVariable, scaleIndex, strideOf, type Variable } from "../loops/index-math.ts";
import { asLoop, byStride, type Loop, mergeLoops, tripCount, tripIndex } from "../loops/loops.ts";
import type { DispatchPlan } from "./plan.ts";
import { planRows } from "./rows.ts";
import { writeStores } from "./stores.ts";
import { LANE_NAMES, OWN, type Writer } from "./writer.ts";

// Matmul in workgroup memory. The factors are any expressions, worked out as a tile is loaded, so a convolution is the same
// kernel with no buffer of windows.

/** `side × side` threads, each with `vectors` groups of 4 rows and of 4 columns, taking `depth` terms between barriers. */
interface Tiling {
  readonly side: number;
  readonly vectors: number;
  readonly depth: number;
}

// 128², 64² and 32² results. Each keeps its two tiles within the 16 KB of workgroup memory that every device has.
const TILINGS: readonly Tiling[] = [
  { side: 16, vectors: 2, depth: 8 },
  { side: 16, vectors: 1, depth: 16 },
  { side: 8, vectors: 1, depth: 16 },
];

// A larger tile reads less memory for each result, but is taken only if it leaves this many workgroups.
const ENOUGH_GROUPS = 128;
const LEAST = { side: 4, depth: 8 };
// A product of few tiles and a long depth is split into runs of about `terms`, which a second dispatch sums.
const SPLIT = { mostTiles: 32, leastDepth: 2048, terms: 512, mostGroups: 8192 };

const edgeOf = ({ side, vectors }: Tiling): number => 4 * side * vectors;

/** One factor, with the loops that only it depends on. */
interface Side {
  readonly name: "a" | "b";
  readonly factor: Expr;
  readonly loops: readonly Loop[];
}

interface Layout {
  readonly batch: readonly Loop[];
  readonly sides: readonly [rows: Side, columns: Side];
  readonly depth: readonly Loop[];
  readonly tiling: Tiling;
}

const tilesAlong = ({ loops }: Side, tiling: Tiling): Dim => ceilDivDims(tripCount(loops), edgeOf(tiling));
const tileCount = ({ batch, sides, tiling }: Layout): Dim =>
  productOf([tripCount(batch), ...sides.map((side) => tilesAlong(side, tiling))]);

function layOut(kernel: ProductKernel): Layout | undefined {
  const { factors, stores } = kernel;
  const indices = indicesOf(expressionsOf(kernel), stores);
  const outer = mergeLoops(byStride(kernel.outer, stores[0].index), indices);
  const [a, b] = factors[0].variables.has(outer.at(-1)?.variable as Variable) ? factors.toReversed() : factors;
  const side = (name: Side["name"], factor: Expr, other: Expr): Side => ({
    name,
    factor,
    loops: outer.filter(({ variable }) => factor.variables.has(variable) && !other.variables.has(variable)),
  });
  const sides = [side("a", a, b), side("b", b, a)] as const;
  const walked = reachable([a]).find((expr) => expr.op === "load");
  const depth = mergeLoops(byStride(kernel.inner, walked?.index), indices);
  const [rows, columns, terms] = [...sides.map(({ loops }) => loops), depth].map((loops) =>
    estimateDim(tripCount(loops)),
  );
  if (Math.min(rows, columns) < LEAST.side || terms < LEAST.depth) return undefined;

  const batch = outer.filter((loop) => !sides.some(({ loops }) => loops.includes(loop)));
  const suits = (tiling: Tiling): boolean =>
    Math.min(rows, columns) >= edgeOf(tiling) &&
    estimateDim(tileCount({ batch, sides, depth, tiling })) >= ENOUGH_GROUPS;
  return { batch, sides, depth, tiling: TILINGS.find(suits) ?? TILINGS[TILINGS.length - 1] };
}

/** Declares the tile of one side, and gives what fills it with the terms from `start` up to `end`. */
function tileLoader(w: Writer, { depth, tiling }: Layout, { name, factor, loops }: Side, origin: Expr) {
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
function planTiled(kernel: ProductKernel, layout: Layout, split?: { variable: Variable; terms: number }): DispatchPlan {
  const { builder: k, stores } = kernel;
  const { batch, sides, depth, tiling } = layout;
  const { side, vectors } = tiling;
  const edge = edgeOf(tiling);
  const sizes = [tripCount(sides[0].loops), tripCount(depth), tripCount(sides[1].loops)].join(" × ");
  const products = batch.length > 0 ? `${tripCount(batch)} products` : "product";
  return {
    description: `${products} of ${sizes} in ${edge} × ${edge} tiles${split ? `, split ${split.variable.extent} ways` : ""}`,
    threads: side * side,
    groups: mulDims(tileCount(layout), split?.variable.extent ?? 1),
    write(w) {
      const tiles = sides.map((each) => newVariable(tilesAlong(each, tiling)));
      w.locate([...(split ? [asLoop(split.variable)] : []), ...batch, ...tiles.map(asLoop)], w.named("group"));
      const origins = tiles.map((tile) => w.position(scaleIndex(atomIndex(tile), edge), "first"));
      const loaders = sides.map((each, i) => tileLoader(w, layout, each, origins[i]));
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

/** The dispatches of `kernel`, if it is a float product whose shape suits tiles. */
export function planTiles(kernel: Kernel): DispatchPlan[] | undefined {
  const { builder: k } = kernel;
  if (kernel.kind !== "product" || kernel.result.type !== "f32") return undefined;
  const layout = layOut(kernel);
  if (!layout) return undefined;
  const [tiles, depth] = [estimateDim(tileCount(layout)), tripCount(layout.depth)];
  if (tiles > SPLIT.mostTiles || typeof depth !== "number" || depth < SPLIT.leastDepth)
    return [planTiled(kernel, layout)];

  const step = layout.tiling.depth;
  const terms = Math.ceil(Math.max(SPLIT.terms, (depth * tiles) / SPLIT.mostGroups) / step) * step;
  const run = newVariable(Math.ceil(depth / terms));
  // In the order in which the loops were merged, so that the merging holds for this index too.
  const ordered = byStride(kernel.outer, kernel.stores[0].index).map(asLoop);
  const buffer = newBuffer("float32", mulDims(run.extent, tripCount(ordered)));
  const index = addIndex(scaleIndex(atomIndex(run), tripCount(ordered)), tripIndex(ordered));
  return [
    planTiled({ ...kernel, stores: [{ buffer, index, value: kernel.result }] }, layout, { variable: run, terms }),
    planRows({
      ...kernel,
      inner: [run],
      factors: [k.load(buffer, index), k.constant("f32", 1)],
    }),
  ];
}
