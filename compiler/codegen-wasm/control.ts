import type { Dim } from "../ir/dim.ts";
import { isKernel, isLoopCondition, type Kernel, type ProgramStep, type StageStep } from "../kernels/kernel.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import type { Code } from "./binaryen/builder.ts";
import type { WasmEmitter } from "./emitter.ts";
import { emitCount } from "./loops.ts";
import { loadScalar } from "./memory.ts";
import type { Polling } from "./polling.ts";

// Emits the steps of a program: its kernel calls, and the loops and branches around them.

/** What the steps need from the main function that they are emitted into. */
export interface StepContext {
  call(kernel: Kernel): Code;
  pointer(buffer: Buffer): Code;
  status(): Code;
  beginStage(stage: StageStep): Code[];
  /** The value of `size` at this point. */
  size(size: Dim): Expr;
}

export function emitSteps(e: WasmEmitter, polling: Polling, steps: readonly ProgramStep[], context: StepContext): void {
  const { w } = e;
  const read = (buffer: Buffer): Code => loadScalar(w, buffer.dtype, [context.pointer(buffer), 0]);
  const block = (inside: readonly ProgramStep[]): Code[] => e.nested(() => emitSteps(e, polling, inside, context));
  for (const step of steps) {
    if (isKernel(step)) {
      e.push(context.call(step));
    } else if (step.control === "stage") {
      e.push(...context.beginStage(step));
    } else if (step.control === "branch") {
      const choose = (rest: Code[], branch: Code[], i: number): Code[] => [
        w.if(w.op("i32.le_s", read(step.index), w.i32(i)), branch, rest),
      ];
      for (const statement of step.branches.map(block).reduceRight(choose)) e.push(statement);
    } else if (isLoopCondition(step.repeats)) {
      const { steps: test, flag, checked } = step.repeats;
      e.push(
        polling.forever(step, (exitIf) => [
          ...block(test),
          exitIf(w.op("i32.eqz", read(flag))),
          ...(checked ? [exitIf(context.status())] : []),
          ...block(step.body),
        ]),
      );
    } else if (polling.isOn) {
      const left = e.local("i32");
      e.push(w.set(left, e.scalar(context.size(step.repeats))));
      e.push(
        polling.forever(step, (exitIf) => [
          exitIf(w.op("i32.le_s", w.get(left), w.i32(0))),
          ...block(step.body),
          w.set(left, w.op("i32.sub", w.get(left), w.i32(1))),
        ]),
      );
    } else {
      emitCount(e, context.size(step.repeats), () => emitSteps(e, polling, step.body, context));
    }
  }
}
