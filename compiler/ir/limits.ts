import { bytesPerElement, storedLength } from "../../runtime/arrays.ts";
import { MAX_COUNT } from "../../runtime/counts.ts";
import { MAX_MEMORY_BYTES } from "../../runtime/wasm/memory.ts";
import type { DType } from "./dtype.ts";
import { fail, type Location } from "./location.ts";

/** How large and how deep things may be. `docs/reference/limits.md` states each. */
export const LIMITS = {
  /** The bytes of a tensor that JavaScript holds. */
  tensorBytes: 2 ** 31 - 1,
  /** The bytes of everything that one call on wasm reads and writes. */
  memoryBytes: MAX_MEMORY_BYTES,
  /** The length of one axis, or the trip count of one loop of a kernel. */
  count: MAX_COUNT,
  /** The axes of a shape that is written down, in an argument or a file. */
  rank: 32,
  /** The axes of a computed value. Ops such as `tile` give each axis a second one on the way. */
  computedRank: 64,
  /** The entries of the plain JavaScript arrays that hold one tensor. V8 aborts when an array grows much longer. */
  arrayEntries: 100_000_000,
  /** The ops of a graph, with those of its regions, and the nodes of a model with its functions inlined. */
  operations: 1_000_000,
  /** The ops that JavaScript code records in one outermost trace. */
  tracedOperations: 500_000,
  /**
   * How many of those record their source line. Each needs a stack trace, which takes about 2 KB and most of the time
   * spent tracing.
   */
  locatedOperations: 50_000,
  /** The length of a Fourier transform, whose tables are computed at compile time. */
  fourierLength: 2 ** 27,
  /** The arrays, objects and leaves of one tree. */
  treeNodes: 2 ** 22,
  /** The depth of trees, of regions, of brackets in IR text, and of messages, subgraphs and calls in a model. */
  nesting: 200,
  /** The depth of transformations and control flow while they are traced. */
  traceNesting: 500,
  /** The depth of an array file in JSON, and of a TypeScript type that declares an argument. */
  declaredNesting: 32,
  /** The parts of one symbolic size. */
  size: { terms: 1024, factors: 256, nesting: 1000, characters: 2 ** 20 },
  safetensorsHeaderBytes: 100_000_000,
} as const;

/** The advice in the error for a graph that is too large. */
export const UNROLLING_ADVICE =
  "Tracing unrolls JavaScript loops and inlines calls: use lax.scan, lax.foriLoop or lax.whileLoop.";

/** Throws if `amount` is over `limit`. `describe` returns the start of the message, such as "The graph has 12 ops". */
export function checkLimit(
  amount: number,
  limit: number,
  describe: () => string,
  advice = "",
  location?: Location,
): void {
  if (amount > limit)
    fail("limit-exceeded", `${describe()}. The limit is ${limit}.${advice && ` ${advice}`}`, location);
}

export function checkTensorSize(dtype: DType, shape: readonly number[], location?: Location): void {
  const bytes = storedLength(dtype, shape) * bytesPerElement(dtype);
  if (!(bytes > LIMITS.tensorBytes)) return;
  const reason = `A tensor of ${dtype} [${shape.join(", ")}] would take ${bytes} bytes. The limit is 2 GiB.`;
  fail("limit-exceeded", reason, location);
}

/** Throws unless a tensor may have `rank` axes. `source` says who gave them, as in `np.zeros got`. */
export function checkRank(source: string, rank: number): void {
  if (rank > LIMITS.rank) fail("limit-exceeded", `A tensor may have ${LIMITS.rank} axes, but ${source} ${rank}.`);
}
