import { addDims, type Dim } from "../../ir/dim.ts";
import type { Kernel } from "../../kernels/kernel.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { TargetInfo } from "../../target.ts";
import type { DispatchPlan } from "../family.ts";
import { Prelude, WgslWriter } from "../writer.ts";

/** A dispatch, and the builder of its kernel's expressions. */
interface Part {
  readonly plan: DispatchPlan;
  readonly k: ExprBuilder;
}

/** Writes `body` in a scope where `group` is `number`. */
export function withGroup(w: WgslWriter, number: string, body: () => void): void {
  const own = w.let(number);
  w.block("", () => {
    w.let(own, "group");
    body();
  });
}

/**
 * One dispatch with the workgroups of all `parts`, which have as many threads each. A workgroup takes one branch as a
 * whole, so the barriers in it are in uniform control flow.
 */
export function planSideBySide(parts: readonly Part[]): DispatchPlan {
  const plans = parts.map(({ plan }) => plan);
  if (plans.length === 1) return plans[0];
  const groupsBefore = (count: number): Dim =>
    plans.slice(0, count).reduce<Dim>((sum, { groups }) => addDims(sum, groups), 0);
  return {
    description: plans.map(({ description }) => description).join("; beside "),
    threads: plans[0].threads,
    groups: groupsBefore(plans.length),
    write(w) {
      const starts = plans.map((_, i) => w.code(w.size(groupsBefore(i))));
      for (const [i, { plan, k }] of parts.entries()) {
        const test = i + 1 < plans.length ? `if (group < ${starts[i + 1]})` : "";
        w.block(i === 0 ? test : `else ${test}`.trimEnd(), () =>
          withGroup(w, `group - ${starts[i]}`, () => w.forKernel(k, () => plan.write(w))),
        );
      }
    },
  };
}

/** The bytes that a declaration such as `var<workgroup> a: array<array<vec4<f32>, 9>, 16>;` takes. */
function bytesOf(declaration: string): number {
  const element = declaration.includes("vec4") ? 16 : declaration.includes("vec2") ? 8 : 4;
  const bytes = [...declaration.matchAll(/, (\d+)>/g)].reduce((all, [, count]) => all * Number(count), element);
  return Math.ceil(bytes / 16) * 16;
}

/**
 * Whether the workgroup memory of `plan` fits the target. Parts that declare the same array share it, but must agree on
 * its type.
 */
export function fitsOneDispatch(plan: DispatchPlan, { builder }: Kernel, target: TargetInfo): boolean {
  const w = new WgslWriter(builder, new Prelude(), []);
  plan.write(w);
  const declarations = [...w.workgroupVariables];
  const names = new Set(declarations.map((declaration) => declaration.split(":")[0]));
  const bytes = declarations.reduce((sum, declaration) => sum + bytesOf(declaration), 0);
  return names.size === declarations.length && bytes <= target.workgroupBytes;
}
