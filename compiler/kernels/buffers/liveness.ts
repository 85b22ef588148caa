import type { Buffer } from "../../loops/expr.ts";
import { denseOrder } from "../fusion/alignment.ts";
import { type BufferLocation, buffersOf, isCondition, isKernel, type Kernel, type ProgramStep } from "../kernel.ts";
import { type OpenStages, openedBy } from "../stages.ts";

/** The first and last position of a loop, and the loop around it. */
interface Span {
  readonly start: number;
  end: number;
  readonly outer: Span | undefined;
}

/** Something that uses buffers, at its place in the text of a program. */
export interface Use {
  readonly position: number;
  /** Where the block that it stands in begins. */
  readonly blockStart: number;
  /** How many loops are around it. */
  readonly depth: number;
  /** The innermost of them. */
  readonly loop: Span | undefined;
  /** For each choice around it, the branch that it stands in. */
  readonly branches: ReadonlyMap<ProgramStep, number>;
  readonly stages: OpenStages;
  readonly kernel?: Kernel;
  /** Set for a kernel that does nothing but copy one buffer to another. */
  readonly copy?: { readonly from: Buffer; readonly to: Buffer };
}

/** Buffers that have been made one, and their uses in order. */
export interface Life {
  readonly buffers: Buffer[];
  readonly uses: Use[];
  /** Where they must lie, unless they are temporaries. */
  location: BufferLocation | undefined;
}

/** The buffers of a kernel that does nothing but copy one to the other. */
export function copiedBy({ stores, inner, kind }: Kernel): Use["copy"] {
  if (kind === "routine" || stores.length !== 1 || inner.length > 0) return undefined;
  const [{ buffer, index, value, condition, combine }] = stores;
  if (condition || combine || value.op !== "load" || value.index.key !== index.key) return undefined;
  const whole =
    value.buffer.size === buffer.size && value.buffer.dtype === buffer.dtype && denseOrder(index, buffer.size);
  return whole ? { from: value.buffer, to: buffer } : undefined;
}

/** Whether at most one of two uses is reached. */
const exclude = (a: Use, b: Use): boolean => [...a.branches].some(([step, i]) => (b.branches.get(step) ?? i) !== i);

/** Where each buffer of a program is used, and which copies can be left out by making two buffers one. */
export class Liveness {
  readonly lives = new Map<Buffer, Life>();
  readonly uses: Use[] = [];
  readonly dropped = new Set<Kernel | undefined>();
  readonly #fixed: ReadonlyMap<Buffer, BufferLocation>;
  /** The stages that are open where the walk has got to, and in the end those that the caller finds open. */
  stages: OpenStages = [];

  constructor(steps: readonly ProgramStep[], fixed: ReadonlyMap<Buffer, BufferLocation>) {
    this.#fixed = fixed;
    this.#visit(steps, 0, new Map());
  }

  lifeOf(buffer: Buffer): Life {
    const life = this.lives.get(buffer) ?? { buffers: [buffer], uses: [], location: this.#fixed.get(buffer) };
    this.lives.set(buffer, life);
    return life;
  }

  #visit(steps: readonly ProgramStep[], depth: number, branches: Use["branches"], loop?: Span): void {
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
      for (const buffer of buffers) this.lifeOf(buffer).uses.push(use);
      return this.uses.push(use) - 1;
    };
    for (const step of steps) {
      const { stages } = this;
      if (isKernel(step)) {
        record(buffersOf(step), step);
      } else if (step.control === "stage") {
        record(step.values);
        this.stages = [...stages, ...openedBy(step)];
      } else if (step.control === "branch") {
        record([step.index]);
        for (const [i, branch] of step.branches.entries()) {
          this.#visit(branch, depth, new Map(branches).set(step, i), loop);
          this.stages = stages;
        }
      } else {
        const span = { start: record(step.state), end: 0, outer: loop };
        if (isCondition(step.repeats)) {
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
   * Whether `value` can be made where `old` is, until `end`: once it is begun, nothing needs `old` but copies of it into
   * `value`, each made once, and before anything else has written there. Gives those copies.
   */
  copiesIfInPlace(value: Life, old: Life, end: Pick<Use, "position" | "depth">): Use[] | undefined {
    const since = old.uses.filter(({ position }) => position >= value.uses[0].position && position < end.position);
    const opens = ({ copy, depth }: Use): boolean =>
      copy !== undefined && depth === end.depth && this.lifeOf(copy.from) === old && this.lifeOf(copy.to) === value;
    const comesFirst = (copy: Use): boolean =>
      value.uses.every((use) => use.position >= copy.position || since.includes(use) || exclude(use, copy));
    return since.every(opens) && since.every(comesFirst) ? since : undefined;
  }

  drop(copies: readonly Use[]): void {
    for (const { kernel } of copies) this.dropped.add(kernel);
  }

  /** The shorter life joins the longer, so that a chain of updates takes linear time. */
  merge(a: Life, b: Life): void {
    const [from, into] = a.uses.length < b.uses.length ? [a, b] : [b, a];
    for (const buffer of from.buffers) {
      this.lives.set(buffer, into);
      into.buffers.push(buffer);
    }
    into.location ??= from.location;
    const later = into.uses.splice(into.uses.findLastIndex(({ position }) => position < from.uses[0].position) + 1);
    for (const use of [...new Set([...later, ...from.uses])].sort((x, y) => x.position - y.position))
      into.uses.push(use);
  }
}

/** The last position at which `life` is needed. What a loop reads from outside, it reads again on its next trip. */
export function endOf({ uses }: Life): number {
  let { position, loop } = uses[uses.length - 1];
  for (; loop && loop.start > uses[0].position; loop = loop.outer) position = loop.end;
  return position;
}
