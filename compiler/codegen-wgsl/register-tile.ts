import { ceilDivDims, type Dim, exactQuotient, productOf, subDims } from "../ir/dim.ts";
import { getOrCompute } from "../ir/maps.ts";
import { range } from "../ir/types.ts";
import { buffersWritten, type ProductKernel, type Reduction, reductionsOf } from "../kernels/kernel.ts";
import { type Expr, reachable } from "../loops/expr.ts";
import { atomIndex, type Index, newVariable, scaleIndex, shiftIndex, type Variable } from "../loops/index-math.ts";
import { asLoop, extentOf } from "../loops/loops.ts";
import { type Substitution, substitute } from "../loops/substitute.ts";
import { divides } from "./access.ts";
import { type DispatchPlan, MAX_TERMS_IN_A_ROW } from "./family.ts";
import { writeStores } from "./stores.ts";
import { reduceInSubgroups } from "./subgroups.ts";
import { placeInTeam, type Teams } from "./teams.ts";
import { KERNEL_PREFIX, type WgslWriter } from "./writer.ts";

// Writes the code of `matvec` and `depthwise`: a product in which each thread keeps a few results in registers, and
// reads its factors straight from memory. The loops over those results and over a run of terms are unrolled. The
// copies then share their loads, and adjacent loads become one `vec4`.

/** A loop of which a thread takes `count` neighbouring steps at once. */
export interface UnrolledLoop {
  readonly variable: Variable;
  readonly count: number;
}

export interface RegisterTile {
  /**
   * Every outer loop. Neighbouring teams differ in the last. A `count` need not divide a fixed extent, but must not
   * exceed it.
   */
  readonly outer: readonly UnrolledLoop[];
  /** Every inner loop. A `count` divides its extent. */
  readonly inner: readonly UnrolledLoop[];
  /** The threads of a team share the steps of one tile. */
  readonly teams: Teams;
}

/** Whether a register tile can run `kernel`: it has only sums of 32 bits, none of which needs another. */
export function fitsRegisterTile(kernel: ProductKernel): boolean {
  const isPlainSum = ({ reducer, body }: Reduction): boolean =>
    reducer === "add" &&
    (body.type === "f32" || body.type === "i32") &&
    !reachable([body]).some(({ op }) => op === "reduce" || op === "given");
  return (
    kernel.inner.length > 0 &&
    ![...kernel.outer, ...kernel.inner].some(({ extent }) => extent === 0) &&
    !kernel.stores.some((store) => store.inner) &&
    reductionsOf(kernel).every(isPlainSum)
  );
}

const stepsAlong = ({ variable, count }: UnrolledLoop): Dim =>
  exactQuotient(variable.extent, count) ?? ceilDivDims(variable.extent, count);

/** How many times `loops` run, once they are unrolled. */
export const stepCount = (loops: readonly UnrolledLoop[]): Dim => productOf(loops.map(stepsAlong));

export const copyCount = (loops: readonly UnrolledLoop[]): number => loops.reduce((all, { count }) => all * count, 1);

/** The positions of each copy of `loops`, in row-major order, given those of the first. */
function copiesOf(loops: readonly UnrolledLoop[], firsts: readonly Index[]): Substitution[] {
  let copies: [Variable, Index][][] = [[]];
  for (const [i, { variable, count }] of loops.entries()) {
    copies = copies.flatMap((copy) =>
      range(0, count).map((offset): [Variable, Index][] => [...copy, [variable, shiftIndex(firsts[i], offset)]]),
    );
  }
  return copies.map((copy) => new Map(copy));
}

/**
 * Where a tile starts along one loop. If it overlaps the previous tile, it stores only the results from `ownFirst`
 * on.
 */
interface TileStart {
  readonly first: Index;
  readonly ownFirst: Index;
}

/**
 * The last tile of a loop that its count does not divide moves back, and overlaps the one before. So no read is past
 * the edge.
 */
function locateTile(w: WgslWriter, outer: readonly UnrolledLoop[], tile: Expr): TileStart[] {
  const counters = outer.map((loop) => newVariable(stepsAlong(loop)));
  w.setCounters(counters.map(asLoop), tile);
  return outer.map(({ variable, count }, i) => {
    const ownFirst = scaleIndex(atomIndex(counters[i]), count);
    if (divides(count, variable.extent)) return { first: ownFirst, ownFirst };
    const last = subDims(variable.extent, count);
    const moved = newVariable(subDims(variable.extent, count - 1));
    w.setCounters([asLoop(moved)], w.k.min(w.position(ownFirst, "first"), w.size(last)));
    return { first: atomIndex(moved), ownFirst };
  });
}

/** A term of a sum. The driver is left free to regroup a product, as it is to regroup the sum. */
function termCode(w: WgslWriter, term: Expr): string {
  const isPlainProduct = term.op === "mul" && term.operands.every(({ op }) => op !== "constant");
  return isPlainProduct ? term.operands.map((factor) => w.code(factor)).join(" * ") : w.code(term);
}

/**
 * Sums this thread's share of the terms. Returns, for each reduction, the name of its sum for each result of the tile.
 */
function accumulate(
  w: WgslWriter,
  kernel: ProductKernel,
  { inner, teams }: RegisterTile,
  results: Substitution[],
  lane: Expr,
) {
  const { k } = w;
  const counters = inner.map((loop) => newVariable(stepsAlong(loop)));
  const run = copiesOf(
    inner,
    inner.map(({ count }, i) => scaleIndex(atomIndex(counters[i]), count)),
  );
  // Results whose terms are the same, as those of a row's norm are, have one sum.
  const sums = new Map<string, { name: string; terms: Expr[] }>();
  const names = reductionsOf(kernel).map(({ body }) =>
    results.map((result) => {
      const terms = run.map((term) => substitute(k, body, new Map([...result, ...term])));
      return getOrCompute(sums, terms.map(({ id }) => id).join(), () => ({ name: w.fresh("sum"), terms })).name;
    }),
  );
  const all = [...sums.values()];
  w.readVectors(
    all.flatMap(({ terms }) => terms),
    buffersWritten(kernel),
  );
  const declare = (suffix: string): void => {
    for (const { name, terms } of all) w.line(`var ${name}${suffix} = ${terms[0].type}();`);
  };
  const sumSteps = (start: Expr, end: Expr, suffix: string): void =>
    w.loop("at", w.code(start), w.code(end), teams.size, (at) => {
      w.setCounters(counters.map(asLoop), at);
      for (const { name, terms } of all) {
        const sum = name + suffix;
        const added = terms.map((term) => termCode(w, term)).join(" + ");
        // Integers are added one by one, since a sum of literals must not overflow.
        w.line(terms[0].type === "f32" ? `${sum} += ${added};` : `${sum} = ${sum} + ${added};`);
      }
    });

  declare("");
  const steps = extentOf(counters);
  const span = MAX_TERMS_IN_A_ROW * teams.size;
  if (typeof steps === "number" && steps <= span) sumSteps(lane, w.size(steps), "");
  else {
    w.loop("start", w.code(lane), w.code(w.size(steps)), span, (start) => {
      declare("_part");
      sumSteps(start, k.min(k.add(start, span), w.size(steps)), "_part");
      for (const { name } of all) w.line(`${name} += ${name}_part;`);
    });
  }
  return names;
}

/**
 * Shares the `sums` of a team's threads. Returns a function that emits the total for the result whose number is in
 * `slot`.
 */
function combine(w: WgslWriter, reduction: Reduction, sums: readonly string[], teams: Teams): () => string {
  const inArray = (values: readonly string[]): (() => string) => {
    const results = w.fresh("results");
    w.line(`var ${results} = array(${values.join(", ")});`);
    return () => w.let(`${results}[slot]`);
  };
  if (teams.size === 1) return inArray(sums);
  const { type } = reduction.body;
  const threads = teams.size * teams.count;
  // An extra element in each line avoids bank conflicts between threads that add up different results.
  const line = teams.subgroups ? threads : threads + 1;
  const parts = KERNEL_PREFIX + w.fresh("parts");
  w.workgroupVariables.add(`var<workgroup> ${parts}: array<${type}, ${line * sums.length}>;`);
  for (const [slot, sum] of sums.entries()) w.line(`${parts}[${slot * line}i + thread] = ${sum};`);
  w.line("workgroupBarrier();");
  if (teams.subgroups) return inArray(reduceInSubgroups(w, reduction, parts, threads, sums.length));
  const apart = teams.adjacent ? 1 : teams.count;
  return () => {
    const total = w.fresh("total");
    w.line(`var ${total} = ${type}();`);
    w.loop("member", "0i", `${teams.size}i`, 1, () =>
      w.line(`${total} += ${parts}[slot * ${line}i + thread + (member - lane) * ${apart}i];`),
    );
    return total;
  };
}

/** The workgroup memory that `tile` needs. */
export const sharedBytes = (kernel: ProductKernel, { outer, teams }: RegisterTile): number =>
  4 * reductionsOf(kernel).length * copyCount(outer) * (teams.size * teams.count + 4);

/**
 * Runs the epilogue. The threads of a team share the tile's results in a loop, so the epilogue is written only once.
 */
function storeResults(
  w: WgslWriter,
  kernel: ProductKernel,
  { outer, teams }: RegisterTile,
  origins: readonly TileStart[],
  totals: readonly (() => string)[],
): void {
  const { k } = w;
  w.loop("slot", "lane", `${copyCount(outer)}i`, teams.size, (slot) => {
    const offsets = outer.map(({ count }) => newVariable(count));
    w.setCounters(offsets.filter(({ extent }) => extent !== 1).map(asLoop), slot);
    for (const [i, { first, ownFirst }] of origins.entries()) {
      const position = k.add(w.position(first, "first"), w.position(atomIndex(offsets[i]), "first"));
      if (first !== ownFirst)
        w.line(`if (${w.code(k.compare("lt", position, w.position(ownFirst, "first")))}) { continue; }`);
      w.setCounters([asLoop(outer[i].variable)], position);
    }
    for (const [i, { result }] of reductionsOf(kernel).entries()) w.bind(result, totals[i]());
    writeStores(w, kernel.stores);
  });
}

export function planRegisterTile(kernel: ProductKernel, tile: RegisterTile, description: string): DispatchPlan {
  const { outer, teams } = tile;
  const tiles = stepCount(outer);
  return {
    description,
    threads: teams.size * teams.count,
    groups: ceilDivDims(tiles, teams.count),
    write(w) {
      w.staysInLoops = true;
      const { lane, team } = placeInTeam(w, teams);
      // A team past the end repeats the last tile, because every thread must reach the barrier.
      const origins = locateTile(w, outer, w.k.min(team, w.size(subDims(tiles, 1))));
      const firsts = origins.map(({ first }) => first);
      const sums = accumulate(w, kernel, tile, copiesOf(outer, firsts), lane);
      const totals = reductionsOf(kernel).map((reduction, i) => combine(w, reduction, sums[i], teams));
      w.returnUnlessBelow(team, tiles);
      storeResults(w, kernel, tile, origins, totals);
    },
  };
}
