import { type Dim, exactQuotient, subDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import { buffersWritten, type ProductKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { atomIndex, newVariable, scaleIndex } from "../../loops/index-math.ts";
import { asLoop, type Loop, tripCount } from "../../loops/loops.ts";
import { type Substitution, substitute } from "../../loops/substitute.ts";
import { divides } from "../access.ts";
import { KERNEL_PREFIX, vectorOf, type WgslWriter } from "../writer.ts";
import { edgeOf, type TiledFactor, type TilesSchedule, termsAtOnce, termsInWord, threadsOf } from "./schedule.ts";

// A factor's tile in workgroup memory is made of blocks of 4 positions by 4 terms. A block is one vec4 in each of four
// lines. Each vec4 holds what is adjacent in the factor's buffer: 4 positions of one term, or 4 terms of one position.

/**
 * The counters of `loops` at `count` consecutive steps from `first`, which is a multiple of `count`. A step past the
 * end is clamped, unless all are known to be `inside`. If `count` divides the last loop, the steps differ by
 * constants, so their loads can be merged.
 */
export function locateRun(
  w: WgslWriter,
  loops: readonly Loop[],
  first: Expr,
  count: number,
  inside: boolean,
): Substitution[] {
  const locate = (extents: readonly Dim[], step: Expr) => {
    const counters = extents.map(newVariable).map(asLoop);
    w.setCounters(counters, inside ? step : w.k.min(step, w.size(subDims(tripCount(counters), 1))));
    return new Map(loops.map(({ variable }, i) => [variable, atomIndex(counters[i].variable)]));
  };
  const extents = loops.map(({ extent }) => extent);
  const last = loops.at(-1);
  const runs = last && count > 1 ? exactQuotient(last.extent, count) : undefined;
  if (!last || runs === undefined) return range(0, count).map((step) => locate(extents, w.k.add(first, step)));
  const run = locate(extents.with(-1, runs), w.k.shr(first, Math.log2(count)));
  const [[, counter]] = [...run].slice(-1);
  return range(0, count).map((step) => new Map(run).set(last.variable, scaleIndex(counter, count, step)));
}

/** What a workgroup is about to multiply: the terms from `start`, of those before `end`, at one point of the batch. */
export interface DepthSlice {
  readonly batch: Substitution;
  readonly start: Expr;
  readonly end: Expr;
}

/** Declares the tile of the side `which`, and fills it with the positions from `origin`. */
export function loadTile(
  w: WgslWriter,
  kernel: ProductKernel,
  schedule: TilesSchedule,
  which: number,
  origin: Expr,
  { batch, start, end }: DepthSlice,
): void {
  const { k } = w;
  const { depth, tiling } = schedule;
  const side: TiledFactor = schedule.sides[which];
  const { name, loops, alongDepth, offset } = side;
  const inWord = termsInWord(schedule);
  const blocks = edgeOf(tiling, which) / 4;
  const element = offset ? "u32" : side.halves ? "f16" : side.factor.type;
  if (side.halves) w.prelude.enable("f16");
  // An extra vector in each line avoids bank conflicts between the threads that write down a column.
  w.workgroupVariables.add(
    `var<workgroup> ${KERNEL_PREFIX}${name}: array<array<vec4<${element}>, ${blocks + 1}>, ${tiling.depth}>;`,
  );
  const factor = offset ? k.sub(side.factor, offset) : side.factor;
  const endsEvenly = divides(termsAtOnce(schedule), tripCount(depth));

  w.loop("at", "thread", `${blocks * tiling.depth}i`, threadsOf(tiling), (at) => {
    // Neighbouring threads read neighbouring vectors, whichever way the factor lies.
    const inLine = alongDepth ? tiling.depth / 4 : blocks;
    const minor = k.and(at, inLine - 1);
    const major = k.shr(at, Math.log2(inLine));
    const firstPosition = k.add(origin, alongDepth ? major : k.mul(minor, 4));
    const firstTerm = k.add(start, alongDepth ? k.mul(minor, 4 * inWord) : k.mul(major, inWord));
    const positions = locateRun(w, loops, firstPosition, alongDepth ? 1 : 4, divides(4 * blocks, tripCount(loops)));
    const terms = locateRun(w, depth, firstTerm, alongDepth ? 4 * inWord : inWord, endsEvenly);
    // Rows and columns past the edge hold anything, since their results are not stored. Terms past the end must be 0.
    const values = positions.flatMap((position) =>
      terms.map((term, i) => {
        const value = substitute(k, factor, new Map([...batch, ...position, ...term]));
        return endsEvenly ? value : k.select(k.compare("lt", k.add(firstTerm, i), end), value, 0);
      }),
    );
    w.readVectors(values, buffersWritten(kernel));
    const codes = values.map((value) => w.code(value));
    const lanes = offset
      ? range(0, 4).map((lane) => `pack4xI8(vec4(${codes.slice(4 * lane, 4 * lane + 4).join(", ")}))`)
      : codes;
    const line = alongDepth ? k.add(k.mul(minor, 4), k.and(major, 3)) : major;
    const block = alongDepth ? k.shr(major, 2) : minor;
    const vector = vectorOf(lanes);
    w.line(
      `${KERNEL_PREFIX}${name}[${w.code(line)}][${w.code(block)}] = ${side.halves ? `vec4<f16>(${vector})` : vector};`,
    );
  });
}
