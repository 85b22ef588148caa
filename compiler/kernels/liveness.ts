import type { Buffer } from "../loops/expr.ts";
import { denseOrder } from "./alignment.ts";
import { buffersOf, isCondition, isKernel, type Kernel, type Step } from "./kernel.ts";

/** Something that uses buffers, at its place in the text of a program. */
export interface Use {
  readonly position: number;
  /** Where the block that it stands in begins. */
  readonly blockStart: number;
  /** How many loops are around it. */
  readonly depth: number;
  /** For each choice around it, the branch that it stands in. */
  readonly branches: ReadonlyMap<Step, number>;
  readonly kernel?: Kernel;
  /** Set for a kernel that does nothing but copy one buffer to another. */
  readonly copy?: { readonly from: Buffer; readonly to: Buffer };
}

/** Buffers that have been made one, and their uses in order. */
export interface Life {
  buffers: Buffer[];
  uses: Use[];
}

function copiedBy({ stores, inner, routine }: Kernel): Use["copy"] {
  if (routine || stores.length !== 1 || inner.length > 0) return undefined;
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
  /** The first and last position of each loop, inner ones first. */
  readonly loops: [start: number, end: number][] = [];
  readonly dropped = new Set<Kernel | undefined>();

  constructor(steps: readonly Step[]) {
    this.#visit(steps, 0, new Map());
  }

  lifeOf(buffer: Buffer): Life {
    const life = this.lives.get(buffer) ?? { buffers: [buffer], uses: [] };
    this.lives.set(buffer, life);
    return life;
  }

  #visit(steps: readonly Step[], depth: number, branches: Use["branches"]): void {
    const blockStart = this.uses.length;
    const record = (buffers: readonly Buffer[], kernel?: Kernel): number => {
      const use = { position: this.uses.length, blockStart, depth, branches, kernel, copy: kernel && copiedBy(kernel) };
      for (const buffer of buffers) this.lifeOf(buffer).uses.push(use);
      return this.uses.push(use) - 1;
    };
    for (const step of steps) {
      if (isKernel(step)) {
        record(buffersOf(step), step);
      } else if (step.control === "branch") {
        record([step.index]);
        for (const [i, branch] of step.branches.entries()) this.#visit(branch, depth, new Map(branches).set(step, i));
      } else {
        const start = record(step.state);
        if (isCondition(step.repeats)) {
          this.#visit(step.repeats.steps, depth + 1, branches);
          record([step.repeats.flag]);
        }
        this.#visit(step.body, depth + 1, branches);
        this.loops.push([start, record(step.state)]);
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

  merge(from: Life, into: Life): void {
    for (const buffer of from.buffers) this.lives.set(buffer, into);
    into.buffers = into.buffers.concat(from.buffers);
    into.uses = [...new Set([...into.uses, ...from.uses])].sort((a, b) => a.position - b.position);
  }
}
