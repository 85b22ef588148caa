import { KERNEL_MARK } from "../../runtime/gpu/manifest.ts";
import type { Dim } from "../ir/dim.ts";
import { fail } from "../ir/location.ts";
import { getOrCompute } from "../ir/maps.ts";
import { buffersOf, type Kernel, type Program } from "../kernels/kernel.ts";
import { describeKernel } from "../kernels/print.ts";
import { type Buffer, scalarTypeOf } from "../loops/expr.ts";
import { isPackable } from "./constants.ts";
import type { DispatchPlan } from "./family.ts";
import { OPAQUE_ZERO } from "./rounding.ts";
import { dataSymbolsIn } from "./stages.ts";
import { atomicType, comment, storedType, typeName } from "./syntax.ts";
import { isDivisible } from "./watchdog.ts";
import { KERNEL_PREFIX, Prelude, WgslWriter } from "./writer.ts";

// Writes each dispatch as a WGSL entry point, and collects them into the text of a module.

/** An entry point of the module, and what a dispatch of it needs. */
export interface EntryPoint {
  /** Its number: the entry point is called `k{position}_main`. */
  readonly position: number;
  readonly groups: Dim;
  readonly bindings: readonly Buffer[];
  readonly usesSizes: boolean;
  readonly code: string;
}

/** The text of a module. Dispatches that have the same code share one entry point. */
export class ModuleText {
  readonly #prelude = new Prelude();
  /** The number and the heading of each entry point, by its code. */
  readonly #entries = new Map<string, { position: number; heading: string }>();

  get code(): string {
    const declarations = this.#prelude.declarations.map((code) => `\n${code}\n`);
    const entries = [...this.#entries].map(
      ([code, { position, heading }]) =>
        `${KERNEL_MARK}${position}: ${heading}\n${code.replaceAll(KERNEL_PREFIX, `k${position}_`)}\n`,
    );
    return `// Compiled by tracefuse.\n${declarations.join("")}${entries.join("")}`;
  }

  /** Adds an entry point for each of `plans`. */
  write(kernel: Kernel, plans: readonly DispatchPlan[], program: Program): EntryPoint[] {
    return plans.flatMap((plan) => this.#writeOne(kernel, plan, program) ?? []);
  }

  /**
   * Skips a dispatch that writes nothing, such as a loop over empty state: wgpu refuses a dispatch without bindings.
   */
  #writeOne(kernel: Kernel, plan: DispatchPlan, program: Program): EntryPoint | undefined {
    const { manifest, locations } = program;
    const symbols = [...manifest.symbols, ...dataSymbolsIn(program)].map(String);
    const w = new WgslWriter(kernel.builder, this.#prelude, symbols);
    for (const buffer of buffersOf(kernel)) {
      if (locations.get(buffer)?.kind === "constant" && isPackable(buffer)) w.packed.add(buffer);
    }
    const code = writeDispatch(plan, w, symbols.length, isDivisible(kernel, plan.groups));
    if (![...w.bindings.values()].some(({ written }) => written)) return undefined;
    checkBindingCount(kernel, w.bindings.size, program);
    const { position } = getOrCompute(this.#entries, code, () => ({
      position: this.#entries.size,
      heading: `${comment(describeKernel(kernel)).slice("// ".length)}\n${comment(plan.description)}`,
    }));
    return { position, groups: plan.groups, bindings: [...w.bindings.keys()], usesSizes: w.usesSizes, code };
  }
}

function checkBindingCount({ ops }: Kernel, count: number, { target: { limits } }: Program): void {
  // The count includes the buffer that is reserved for the progress of a sliced routine.
  const allowed = limits.buffers + (limits.reservedBuffers ?? 0);
  if (count <= allowed) return;
  const op = ops[ops.length - 1];
  fail("device-limit", `${op.kind} needs ${count} buffers at once, and WebGPU allows ${allowed}.`, op.location);
}

/** The declarations and the entry point of one dispatch, with `KERNEL_PREFIX` before its names. */
function writeDispatch(plan: DispatchPlan, w: WgslWriter, symbolCount: number, divisible: boolean): string {
  const inputs =
    "@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u, @builtin(local_invocation_index) local: u32";
  w.line(`@compute @workgroup_size(${plan.threads})`);
  w.block(`fn ${KERNEL_PREFIX}main(${inputs})`, () => {
    w.line(`${OPAQUE_ZERO} = id.z;`);
    // One dimension holds at most 65,535 workgroups, so the runtime folds them into two, with a few to spare.
    const group = w.named(
      w.let(`i32(id.y * count.x + id.x)${divisible ? ` + ${KERNEL_PREFIX}first_group` : ""}`, "group"),
    );
    w.returnUnlessBelow(group, plan.groups);
    w.let("i32(local)", "thread");
    plan.write(w);
  });
  const bindings = [...w.bindings].map(([{ dtype }, { name, form, written }]) => {
    const element =
      form === "atomic" ? `atomic<${atomicType(dtype)}>` : typeName(storedType(scalarTypeOf(dtype)), form === "wide");
    return `var<storage${written ? ", read_write" : ""}> ${name}: array<${element}>;`;
  });
  if (w.usesSizes)
    bindings.push(`var<uniform> ${KERNEL_PREFIX}sizes: array<vec4<i32>, ${Math.ceil(symbolCount / 4)}>;`);
  if (divisible) bindings.push(`var<uniform> ${KERNEL_PREFIX}first_group: i32;`);
  return [
    ...bindings.map((binding, i) => `@group(0) @binding(${i}) ${binding}`),
    ...w.workgroupVariables,
    ...w.lines,
  ].join("\n");
}
