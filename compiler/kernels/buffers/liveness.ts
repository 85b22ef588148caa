import type { Buffer } from "../../loops/expr.ts";
import { denseOrder } from "../fusion/alignment.ts";
import { type BufferLocation, buffersOf, isKernel, isLoopCondition, type Kernel, type ProgramStep } from "../kernel.ts";
import { type OpenStages, stagesOpenedBy } from "../stages.ts";

// Liveness analysis for the buffer plan. It numbers the steps of a program in order, and lists the uses of each buffer.

/** The first and last position of a loop, and the loop around it. */
interface LoopSpan {
  readonly start: number;
  end: number;
  readonly outer: LoopSpan | undefined;
}

/** A kernel or another step that uses buffers, with its position in the program. */
export interface Use {
  readonly position: number;
  /** The position at which its block begins. */
  readonly blockStart: number;
  /** How many loops are around it. */
  readonly depth: number;
  /** The innermost of them. */
  readonly loop: LoopSpan | undefined;
  /** For each branch step around it, the number of the arm that it is in. */
  readonly branches: ReadonlyMap<ProgramStep, number>;
  readonly stages: OpenStages;
  readonly kernel?: Kernel;
  /** Set for a kernel that does nothing but copy one buffer to another. */
  readonly copy?: { readonly from: Buffer; readonly to: Buffer };
}

/** Buffers that have been coalesced to share their memory, and all of their uses in order. */
export interface LiveRange {
  readonly buffers: Buffer[];
  readonly uses: Use[];
  /** Their fixed location. Temporaries have none. */
  location: BufferLocation | undefined;
}

/** If `kernel` only copies one whole buffer to another, returns the two. */
export function copiedBy({ stores, inner, kind }: Kernel): Use["copy"] {
  if (kind === "routine" || stores.length !== 1 || inner.length > 0) return undefined;
  const [{ buffer, index, value, condition, combine }] = stores;
  if (condition || combine || value.op !== "load" || value.index.key !== index.key) return undefined;
  const whole =
    value.buffer.size === buffer.size && value.buffer.dtype === buffer.dtype && denseOrder(index, buffer.size);
  return whole ? { from: value.buffer, to: buffer } : undefined;
}

/** Whether two uses are in different arms of one branch, so that at most one of them runs. */
const areExclusive = (a: Use, b: Use): boolean =>
  [...a.branches].some(([step, i]) => (b.branches.get(step) ?? i) !== i);

/** The live range of each buffer of a program, and the copies that coalescing has made unnecessary. */
export class Liveness {
  readonly ranges = new Map<Buffer, LiveRange>();
  readonly uses: Use[] = [];
  readonly dropped = new Set<Kernel | undefined>();
  readonly #fixed: ReadonlyMap<Buffer, BufferLocation>;
  /** The stages that are open at the current point of the walk. Afterwards, those that are open when the function returns. */
  stages: OpenStages = [];

  constructor(steps: readonly ProgramStep[], fixed: ReadonlyMap<Buffer, BufferLocation>) {
    this.#fixed = fixed;
    this.#visit(steps, 0, new Map());
  }

  rangeOf(buffer: Buffer): LiveRange {
    const range = this.ranges.get(buffer) ?? { buffers: [buffer], uses: [], location: this.#fixed.get(buffer) };
    this.ranges.set(buffer, range);
    return range;
  }

  #visit(steps: readonly ProgramStep[], depth: number, branches: Use["branches"], loop?: LoopSpan): void {
    const blockStart = this.uses.length;
    const record = (buffers: readonly Buffer[], kernel?: Kernel, around = loop): number => {
      const use = {
        position: this.uses.length,
        blockStart,
        depth,
        branches,
        loop: around,
        stages: this.stages,
        kernel,
        copy: kernel && copiedBy(kernel),
      };
      for (const buffer of buffers) this.rangeOf(buffer).uses.push(use);
      return this.uses.push(use) - 1;
    };
    for (const step of steps) {
      const { stages } = this;
      if (isKernel(step)) {
        record(buffersOf(step), step);
      } else if (step.control === "stage") {
        record(step.values);
        this.stages = [...stages, ...stagesOpenedBy(step)];
      } else if (step.control === "branch") {
        record([step.index]);
        for (const [i, branch] of step.branches.entries()) {
          this.#visit(branch, depth, new Map(branches).set(step, i), loop);
          this.stages = stages;
        }
      } else {
        const span = { start: record(step.state), end: 0, outer: loop };
        if (isLoopCondition(step.repeats)) {
          this.#visit(step.repeats.steps, depth + 1, branches, span);
          record([step.repeats.flag], undefined, span);
          this.stages = stages;
        }
        this.#visit(step.body, depth + 1, branches, span);
        this.stages = stages;
        span.end = record(step.state);
      }
    }
  }

  /**
   * Tests whether `value` can be computed in the memory of `old`, up to `end`. If so, returns the copies from `old` to
   * `value`, which are then unnecessary.
   *
   * From the first use of `value` on, such copies must be the only uses of `old`. Each must run only once, so not in an
   * inner loop, and before anything else writes to `value`.
   */
  copiesIfInPlace(value: LiveRange, old: LiveRange, end: Pick<Use, "position" | "depth">): Use[] | undefined {
    const overlapping = old.uses.filter(
      ({ position }) => position >= value.uses[0].position && position < end.position,
    );
    const isInitialCopy = ({ copy, depth }: Use): boolean =>
      copy !== undefined && depth === end.depth && this.rangeOf(copy.from) === old && this.rangeOf(copy.to) === value;
    const comesFirst = (copy: Use): boolean =>
      value.uses.every((use) => use.position >= copy.position || overlapping.includes(use) || areExclusive(use, copy));
    return overlapping.every(isInitialCopy) && overlapping.every(comesFirst) ? overlapping : undefined;
  }

  drop(copies: readonly Use[]): void {
    for (const { kernel } of copies) this.dropped.add(kernel);
  }

  /** Coalesces two live ranges. The shorter joins the longer, so that a chain of updates takes linear time. */
  merge(a: LiveRange, b: LiveRange): void {
    const [from, into] = a.uses.length < b.uses.length ? [a, b] : [b, a];
    for (const buffer of from.buffers) {
      this.ranges.set(buffer, into);
      into.buffers.push(buffer);
    }
    into.location ??= from.location;
    const later = into.uses.splice(into.uses.findLastIndex(({ position }) => position < from.uses[0].position) + 1);
    for (const use of [...new Set([...later, ...from.uses])].sort((x, y) => x.position - y.position))
      into.uses.push(use);
  }
}

/** Returns the last position at which a range is live. A buffer that a loop reads from outside is live until the loop ends. */
export function endOf({ uses }: LiveRange): number {
  let { position, loop } = uses[uses.length - 1];
  for (; loop && loop.start > uses[0].position; loop = loop.outer) position = loop.end;
  return position;
}
