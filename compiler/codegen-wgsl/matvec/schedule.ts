import { type Dim, estimateDim } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Variable } from "../../loops/index-math.ts";
import { byStride, extentOf } from "../../loops/loops.ts";
import type { TargetInfo } from "../../target.ts";
import { mainLoad, powerOfTwoIn, stepsInVector } from "../access.ts";
import { DEFAULT_THREADS, nextPowerOfTwo, SATURATING_THREADS } from "../family.ts";
import { copyCount, fitsRegisterTile, type RegisterTile, sharedBytes, stepCount } from "../register-tile.ts";
import { MIN_SUBGROUP_TEAM, type Teams } from "../teams.ts";

const MAX_VECTORS = 16;
const MIN_DEPTH = 16;
// What one thread takes at once. More products would make a kernel slow to compile, and spill its registers.
const MAX_AT_ONCE = { vectors: 4, columns: 8, products: 128 };

/** The columns of a thread and the most threads in a team, for a matrix whose terms are adjacent. */
const ALONG_TERMS = [
  { columns: 4, team: 8 },
  { columns: 4, team: 32 },
  { columns: 2, team: 64 },
  { columns: 8, team: 32 },
];

/**
 * For a matrix whose columns are contiguous: how many teams read one of its rows together, and the most threads in a
 * team.
 */
const ALONG_COLUMNS = [
  { abreast: 16, team: 8 },
  { abreast: 4, team: 32 },
  { abreast: 8, team: 32 },
  { abreast: 2, team: 64 },
];

// The cost of a term, relative to a scalar read in `rows`. `COMBINING` is the cost of adding up a team's sums, in
// terms.
const TERM_COST = 0.25;
const COMBINING = { bySubgroups: 16, forEachMember: 1 };

export interface MatvecSchedule extends RegisterTile {
  /** The sizes, for the description. */
  readonly shape: string;
  /** How many vectors each element that is read of the matrix serves. */
  readonly vectors: number;
}

/** A factor, with the outer loops that only it depends on. */
interface MatvecFactor {
  readonly factor: Expr;
  readonly loops: readonly Variable[];
  readonly count: Dim;
}

/**
 * The factor that has few vectors, and the matrix. A symbolic number may turn out to be few, as that of tokens does.
 */
function vectorsAndMatrixOf({
  factors,
  outer,
}: ProductKernel): [vectors: MatvecFactor, matrix: MatvecFactor] | undefined {
  const [a, b] = factors.map((factor, i): MatvecFactor => {
    const own = outer.filter((variable) => factor.variables.has(variable) && !factors[1 - i].variables.has(variable));
    return { factor, loops: byStride(own, mainLoad(factor)?.index), count: extentOf(own) };
  });
  const likely = ({ count }: MatvecFactor): number => (typeof count === "number" ? count : MAX_AT_ONCE.vectors + 0.5);
  const [vectors, matrix] = likely(a) <= likely(b) ? [a, b] : [b, a];
  return matrix.loops.length > 0 && likely(vectors) <= MAX_VECTORS ? [vectors, matrix] : undefined;
}

/** As many steps of `variable` as a thread can take, up to `most`. */
const stepsOf = ({ extent }: Variable, most: number): number =>
  typeof extent === "number" ? Math.min(extent, most) : powerOfTwoIn(extent, most);

export function matvecCandidates(kernel: ProductKernel, target: TargetInfo): MatvecSchedule[] {
  const sides = fitsRegisterTile(kernel) ? vectorsAndMatrixOf(kernel) : undefined;
  const depth = extentOf(kernel.inner);
  if (!sides || estimateDim(depth) < MIN_DEPTH) return [];
  const [few, matrix] = sides;
  const terms = byStride(kernel.inner, mainLoad(matrix.factor)?.index);
  const term = terms[terms.length - 1];
  const column = matrix.loops[matrix.loops.length - 1];
  const row = few.loops.at(-1);
  const vectors = row ? stepsOf(row, MAX_AT_ONCE.vectors) : 1;
  const batch = kernel.outer.filter((variable) => !few.loops.includes(variable) && !matrix.loops.includes(variable));
  const order = [...batch, ...few.loops, ...matrix.loops];

  const tileOf = (maxColumns: number, maxTerms: number, teamsFor: (steps: number) => Teams): MatvecSchedule => {
    const columns = stepsOf(column, maxColumns);
    const run = powerOfTwoIn(term.extent, Math.min(maxTerms, MAX_AT_ONCE.products / (columns * vectors)));
    const inner = terms.map((variable) => ({ variable, count: variable === term ? run : 1 }));
    return {
      shape: `product of ${few.count} × ${depth} × ${matrix.count}`,
      vectors,
      outer: order.map((variable) => ({
        variable,
        count: variable === column ? columns : variable === row ? vectors : 1,
      })),
      inner,
      teams: teamsFor(nextPowerOfTwo(estimateDim(stepCount(inner)))),
    };
  };

  const columnsInVector = stepsInVector(matrix.factor, column);
  const termsInVector = stepsInVector(matrix.factor, term);
  const alongColumns = ({ abreast, team }: (typeof ALONG_COLUMNS)[number]): MatvecSchedule =>
    tileOf(nextPowerOfTwo(Math.min(columnsInVector, MAX_AT_ONCE.columns)), 4, (steps) => {
      const size = Math.min(steps, team);
      return { size, count: Math.max(abreast, DEFAULT_THREADS / size), adjacent: false };
    });
  const alongTerms = ({ columns, team }: (typeof ALONG_TERMS)[number]): MatvecSchedule =>
    tileOf(columns, Math.max(termsInVector, 4), (steps) => {
      const size = Math.min(steps, team);
      return { size, count: DEFAULT_THREADS / size, adjacent: true };
    });
  return variantsFor(
    target,
    kernel,
    columnsInVector > termsInVector ? ALONG_COLUMNS.map(alongColumns) : ALONG_TERMS.map(alongTerms),
  );
}

/** `tiles` and their forms with subgroups, without duplicates and without those that exceed the limits of `target`. */
function variantsFor(target: TargetInfo, kernel: ProductKernel, tiles: readonly MatvecSchedule[]): MatvecSchedule[] {
  const inSubgroups = tiles
    .filter(({ teams }) => target.features.subgroups && teams.adjacent && teams.size >= MIN_SUBGROUP_TEAM)
    .map((tile) => ({ ...tile, teams: { ...tile.teams, count: 1, subgroups: true } }));
  const allowed = [...tiles, ...inSubgroups].filter(
    (tile) =>
      tile.teams.size * tile.teams.count <= target.workgroupSize && sharedBytes(kernel, tile) <= target.workgroupBytes,
  );
  const keyOf = ({ outer, inner, teams }: RegisterTile): string =>
    JSON.stringify([copyCount(outer), copyCount(inner), teams]);
  return [...new Map(allowed.map((tile) => [keyOf(tile), tile])).values()];
}

export function matvecCost({ outer, inner, teams, vectors }: MatvecSchedule, sizeOf: SizeEstimate): number {
  const threads = sizeOf(stepCount(outer)) * teams.size;
  const trips = Math.ceil(sizeOf(stepCount(inner)) / teams.size);
  const products = trips * copyCount(inner) * copyCount(outer);
  const combining = teams.subgroups ? COMBINING.bySubgroups : COMBINING.forEachMember * teams.size;
  // A thread has several loads under way at once, so a GPU with too few threads slows down less than in proportion.
  const idleness = Math.sqrt(Math.max(SATURATING_THREADS / threads, 1));
  return (TERM_COST * threads * (products + combining) * idleness) / vectors;
}
